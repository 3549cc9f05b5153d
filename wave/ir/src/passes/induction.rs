//! Splits a varying loop counter with a uniform step into its start and a uniform count.
//!
//! A pointer that walks through an array then shows the same pattern across lanes in every iteration.

use crate::{Alu, Builder, Function, Value};

/// How many additions one iteration may make.
const MAX_STEPS: usize = 8;

pub(super) fn split_inductions(function: Function) -> Function {
    let mut edits = None;
    for header in function.blocks().filter(|&block| function.is_loop_header(block)) {
        let predecessors = function.predecessors(header);
        let entries = predecessors.partition_point(|&from| from < header);
        for phi in function.phis(header).filter(|&phi| function[phi].varying) {
            let (starts, nexts) = function[phi].args.split_at(entries);
            let steps: Option<Vec<_>> =
                nexts.iter().map(|&next| uniform_steps(&function, phi, next)).collect();
            let Some(steps) = steps.filter(|_| starts.iter().all(|&start| start == starts[0]))
            else {
                continue;
            };

            let b = &*edits.get_or_insert_with(|| Builder::edit(&function));
            let count = b.phi(header, function[phi].ty, true);
            let counted = nexts.iter().zip(steps).map(|(&next, steps)| {
                b.place_at(next);
                steps.into_iter().fold(count, |count, step| count + b.get(step))
            });
            b.set_phi(count, starts.iter().map(|_| count.like(0)).chain(counted));
            b.place_at(phi);
            b.replace(phi, b.get(starts[0]) + count);
        }
    }
    edits.map_or(function, Builder::finish)
}

/// The uniform values whose sum is `next - phi`.
fn uniform_steps(function: &Function, phi: Value, mut next: Value) -> Option<Vec<Value>> {
    let mut steps = Vec::new();
    while next != phi {
        let [x, y] = function.operands_of(next, Alu::Add).filter(|_| steps.len() < MAX_STEPS)?;
        let (rest, step) =
            [(x, y), (y, x)].into_iter().find(|&(_, step)| !function[step].varying)?;
        steps.push(step);
        next = rest;
    }
    Some(steps)
}
