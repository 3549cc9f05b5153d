//! The passes. Each takes a function and gives an equivalent one.

mod atomics;
mod bdd;
mod broadcasts;
mod displace;
mod divergence;
mod expand;
mod induction;
mod lane_sets;
mod masks;
mod merges;
mod narrow;
mod pairs;
mod simplify;
mod specialise;
mod spills;
mod votes;
mod widen;
mod yields;

pub use displace::displace;
pub use expand::{expand, expand_where};
pub use simplify::simplify;
pub use specialise::specialise;

use crate::Function;

/// A pass, with its name.
pub type Pass = (&'static str, fn(Function) -> Function);

/// What turns lifted machine code back into something like its source, in order.
pub const PIPELINE: &[Pass] = &[
    ("simplify", simplify),
    ("spills", spills::forward_spills),
    // Masks of 64 lanes cross blocks as pairs of registers, so pairs have to be joined before masks can be found.
    ("widen", widen::widen),
    ("masks", masks::recover_masks),
    ("containment", divergence::demote_leaky_branches),
    ("merges", merges::drop_merges),
    // Carries between vector instructions only show once they are free of masks.
    ("widen", widen::widen),
    ("narrow", narrow::narrow),
    ("votes", votes::drop_votes),
    ("atomics", atomics::recover_float_adds),
    ("induction", induction::split_inductions),
    ("live-outs", divergence::demote_counting_branches),
    ("pairs", pairs::pair_wide_accesses),
    ("broadcasts", broadcasts::wait_for_readers),
    ("yields", yields::insert_yields),
];

/// Runs the whole [`PIPELINE`]. The result has no `merge` and no `within`.
pub fn optimise(function: Function) -> Function {
    PIPELINE.iter().fold(function, |function, (name, pass)| {
        let function = pass(function);
        debug_assert_eq!(crate::verify(&function), Ok(()), "after the pass `{name}`");
        function
    })
}
