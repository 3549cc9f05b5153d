//! Asks for the memory that a later workgroup will want.
//!
//! A thread runs workgroups in order along x. A tile's rows are too many and too short for the processor's own
//! prefetcher, but how an address moves from one workgroup to the next can be read off its arithmetic.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wave_ir::address::Address;
use wave_ir::cfg::loop_body;
use wave_ir::{Alu, Axis, Builder, Expr, Function, Input, Op, Space, Type, Value};

/// About how many work-items ahead to ask. Memory takes as long to answer as that many take to run.
const LEAD: u32 = 512;
/// A kernel with more accesses than this spends its time on other things than waiting for each.
const MAX_ACCESSES: usize = 48;

pub(super) fn insert_prefetches(function: Function, workgroup_items: u32) -> Function {
    let is_global = |value: &Value| {
        function[*value].op.access().is_some_and(|access| access.space == Space::Global)
    };
    let accesses: Vec<_> =
        function.values().filter(|value| is_global(value) && function[*value].varying).collect();
    if accesses.is_empty() || accesses.len() > MAX_ACCESSES {
        return function;
    }
    // A loop that only reads is likely to read the same again and again.
    let mut in_reading_loop = vec![false; function.blocks().len()];
    for header in function.blocks().filter(|&block| function.is_loop_header(block)) {
        let body = loop_body(&function, header);
        let only_reads = body
            .iter()
            .flat_map(|&block| function.values_in(block))
            .all(|value| !function[value].op.has_effect());
        body.iter().for_each(|block| in_reading_loop[block.index()] |= only_reads);
    }

    let b = Builder::edit(&function);
    let mut slopes = Slopes { function: &function, b: &b, known: FxHashMap::default() };
    let mut asked: Vec<Address> = Vec::new();
    for access in
        accesses.into_iter().filter(|&access| !in_reading_loop[function[access].block.index()])
    {
        let (mask, address) = (function[access].args[0], function[access].args[1]);
        let parts = Address::of(&function, address);
        let is_new = asked
            .iter()
            .all(|other| other.terms != parts.terms || other.offset.abs_diff(parts.offset) >= 64);
        if is_new && let Some(slope) = slopes.of(address, 0) {
            b.place_at(access);
            b.effect(
                Op::Prefetch,
                &[b.get(mask), b.get(address) + slope * LEAD.div_ceil(workgroup_items)],
            );
            asked.push(parts);
        }
    }
    b.finish()
}

/// How much values grow from one workgroup to the next. It is only a guess, so it may ignore what it cannot follow.
struct Slopes<'a> {
    function: &'a Function,
    b: &'a Builder,
    known: FxHashMap<Value, Option<Expr<'a>>>,
}

impl<'a> Slopes<'a> {
    fn of(&mut self, value: Value, depth: u32) -> Option<Expr<'a>> {
        const MAX_DEPTH: u32 = 24;
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let slope = if depth < MAX_DEPTH { self.work_out(value, depth + 1) } else { None };
        self.known.insert(value, slope);
        slope
    }

    fn work_out(&mut self, value: Value, depth: u32) -> Option<Expr<'a>> {
        let (b, inst) = (self.b, &self.function[value]);
        let op = match inst.op {
            Op::Input(Input::WorkgroupId(Axis::X)) => return Some(b.b32(1)),
            Op::Alu(op) if inst.ty != Type::Bool && op < Alu::FAdd => op,
            _ => return None,
        };
        let [x, y, z] = [0, 1, 2].map(|i| inst.args.get(i).and_then(|&arg| self.of(arg, depth)));
        let uniform = |i: usize| Some(b.get(inst.args[i])).filter(|operand| operand.is_uniform());
        b.place_at(value);
        match (op, x, y) {
            (Alu::Add | Alu::Or | Alu::Sub, Some(x), Some(y)) => {
                Some(if op == Alu::Sub { x - y } else { x + y })
            }
            (Alu::Add | Alu::Or, ..) => x.or(y),
            (Alu::Sub, ..) => x.or(y.map(|y| y.like(0) - y)),
            (Alu::Mul, Some(x), None) => Some(x * uniform(1)?),
            (Alu::Mul, None, Some(y)) => Some(y * uniform(0)?),
            (Alu::Shl, Some(x), None) => Some(x << uniform(1)?),
            (Alu::Zext | Alu::Sext, ..) => Some(x?.sext()),
            (Alu::Lo, ..) => Some(x?.lo()),
            (Alu::Select, ..) => y.or(z),
            (Alu::UMin | Alu::UMax | Alu::SMin | Alu::SMax, ..) if inst.varying => x.or(y),
            _ => None,
        }
    }
}
