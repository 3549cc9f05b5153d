//! Follows scalars that the compiler parked in lanes of a vector register, so that they are plain values again.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::{Alu, Builder, Expr, Function, Input, Inst, Op, Type, Value};

pub(super) fn forward_spills(function: Function) -> Function {
    if !function.contains(|op| op == Op::ReadLane) {
        return function;
    }
    let b = Builder::edit(&function);
    let holds_spills = function
        .mark_forward(|inst| written_lane(&function, inst).is_some(), |inst| inst.op == Op::Phi);
    let mut reader = LaneReader {
        function: &function,
        b: &b,
        holds_spills,
        phis: FxHashMap::default(),
        pending: vec![],
    };
    for value in function.values().filter(|&value| function[value].op == Op::ReadLane) {
        let args = &function[value].args;
        if let Some(lane) = function.constant(args[1])
            && reader.holds_spills[args[0].index()]
        {
            b.replace(value, reader.read(args[0], lane % u64::from(function.wave_size())));
        }
    }
    while let Some((phi, original, lane)) = reader.pending.pop() {
        let args: Vec<_> =
            function[original].args.iter().map(|&arg| reader.read(arg, lane)).collect();
        b.set_phi(phi, args);
    }
    b.finish()
}

/// The lane that `inst` writes, if it puts a uniform value in one fixed lane.
fn written_lane(function: &Function, inst: &Inst) -> Option<u64> {
    if inst.op != Op::Merge || function[inst.args[1]].varying {
        return None;
    }
    let [id, lane] = function.operands_of(inst.args[0], Alu::Eq)?;
    function.constant(lane).filter(|_| function[id].op == Op::Input(Input::LaneId))
}

struct LaneReader<'a> {
    function: &'a Function,
    b: &'a Builder,
    holds_spills: Vec<bool>,
    phis: FxHashMap<(Value, u64), Expr<'a>>,
    /// New phis that lack their operands, with the phi and lane that each stands for.
    pending: Vec<(Expr<'a>, Value, u64)>,
}

impl<'a> LaneReader<'a> {
    fn read(&mut self, mut register: Value, lane: u64) -> Expr<'a> {
        while let Some(written) = written_lane(self.function, &self.function[register]) {
            let args = &self.function[register].args;
            if written == lane {
                return self.b.get(args[1]);
            }
            register = args[2];
        }
        if !self.holds_spills[register.index()] {
            self.b.place_at(register);
            return self.b.get(register).read_lane(lane);
        }
        *self.phis.entry((register, lane)).or_insert_with(|| {
            let phi = self.b.phi(self.function[register].block, Type::B32, true);
            self.pending.push((phi, register, lane));
            phi
        })
    }
}
