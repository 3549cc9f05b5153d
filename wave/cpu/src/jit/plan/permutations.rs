//! Finds the shuffles whose pattern depends on nothing but the lane's number, as those of reductions and scans do.

use rustc_hash::FxHashMap;
use wave_ir::{Function, Input, Op, Value, eval};

/// For each such shuffle, the lane that each lane reads.
pub(super) fn find(function: &Function) -> FxHashMap<Value, Vec<u32>> {
    if !function.contains(|op| op == Op::Shuffle) {
        return FxHashMap::default();
    }
    let lanes = u64::from(function.wave_size());
    let mut tables: FxHashMap<Value, Vec<u64>> = FxHashMap::default();
    let mut permutations = FxHashMap::default();
    for value in function.values() {
        let inst = &function[value];
        let table = match inst.op {
            Op::Const(bits) => vec![bits; lanes as usize],
            Op::Input(Input::LaneId) => (0..lanes).collect(),
            Op::Alu(op) if inst.args.iter().all(|arg| tables.contains_key(arg)) => {
                let ty = function[inst.args[op.controlling_operand()]].ty;
                let operand =
                    |i: usize, lane: usize| inst.args.get(i).map_or(0, |arg| tables[arg][lane]);
                (0..lanes as usize)
                    .map(|lane| eval(op, ty, operand(0, lane), operand(1, lane), operand(2, lane)))
                    .collect()
            }
            Op::Shuffle if function[inst.args[0]].varying && tables.contains_key(&inst.args[1]) => {
                permutations.insert(
                    value,
                    tables[&inst.args[1]].iter().map(|lane| (lane % lanes) as u32).collect(),
                );
                continue;
            }
            _ => continue,
        };
        tables.insert(value, table);
    }
    permutations
}
