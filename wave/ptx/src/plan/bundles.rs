//! Joins the pieces of a wide load or store again.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wave_ir::address::Address;
use wave_ir::{Function, Op, Value, Width};

use crate::numbers::WIDEST;

type Members = SmallVec<[Value; 4]>;

/// Each load and store is in one bundle, whose members' addresses follow each other and whose size is a power of two.
pub(crate) struct Bundles(FxHashMap<Value, Members>);

impl Bundles {
    pub(super) fn new(function: &Function) -> Bundles {
        let mut runs: Vec<Members> = Vec::new();
        let mut open = FxHashMap::<_, usize>::default();
        for value in function.values() {
            let op = function[value].op;
            let Some(access) = op.access().filter(|_| !matches!(op, Op::Atomic(..))) else {
                continue;
            };
            match open.get(&access.space).map(|&run| &mut runs[run]) {
                Some(run) if follows(function, run[run.len() - 1], value) => run.push(value),
                _ => {
                    open.insert(access.space, runs.len());
                    runs.push(smallvec![value]);
                }
            }
        }
        let mut bundles = FxHashMap::default();
        for run in &runs {
            let op = function[run[0]].op;
            let most = op.access().map_or(1, |access| WIDEST / access.width.bytes());
            let mut rest = &run[..];
            while !rest.is_empty() {
                let members;
                (members, rest) = rest.split_at((1 << rest.len().ilog2()).min(most as usize));
                let place = if op.has_result() { 0 } else { members.len() - 1 };
                bundles.insert(members[place], members.into());
            }
        }
        Bundles(bundles)
    }

    /// The bundle that is done where `value` is: loads at the first member, and stores at the last.
    pub(crate) fn at(&self, value: Value) -> Option<&[Value]> {
        self.0.get(&value).map(|members| &members[..])
    }
}

fn follows(function: &Function, earlier: Value, later: Value) -> bool {
    let (first, second) = (&function[earlier], &function[later]);
    let Some((x, y)) = first.op.access().zip(second.op.access()) else { return false };
    let is_next = || {
        let [first, second] = [first, second].map(|inst| Address::of(function, inst.args[1]));
        first.terms == second.terms
            && first.offset.wrapping_add(x.width.bytes().into()) == second.offset
    };
    let instruction =
        |inst: &wave_ir::Inst| (inst.op.has_result(), inst.block, inst.args[0], inst.varying);
    x.width >= Width::B32
        && (x.pc, x.width) == (y.pc, y.width)
        && instruction(first) == instruction(second)
        && is_next()
}
