//! Joins pairs of 32-bit operations into the 64-bit ones that they were split from.
//!
//! Addresses depend on it: no consumer can see that an access is contiguous through a carry chain.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::{Alu, Builder, Expr, Function, Op, Type, Value};

/// How far up a chain of halves to look. Further up they stay halves.
const MAX_DEPTH: u32 = 48;

pub(super) fn widen(function: Function) -> Function {
    let b = Builder::edit(&function);
    let mut needed_alone = vec![false; function.values().len()];
    for inst in function.values().map(|value| &function[value]) {
        if matches!(inst.op, Op::Alu(op) if !matches!(op, Alu::Pack | Alu::Add | Alu::Sub | Alu::Select))
        {
            inst.args.iter().for_each(|arg| needed_alone[arg.index()] = true);
        }
    }
    let mut widener =
        Widener { b: &b, needed_alone, joined: FxHashMap::default(), pending: Vec::new() };
    let mut changed = false;
    for value in function.values() {
        if let Some([low, high]) = function.operands_of(value, Alu::Pack)
            && let Some(wide) = widener.recombine(b.get(low), b.get(high), 0)
        {
            b.replace(value, wide);
            changed = true;
        }
    }
    while let Some((phi, low, high)) = widener.pending.pop() {
        let args: Vec<_> = low
            .args()
            .into_iter()
            .zip(high.args())
            .map(|(low, high)| widener.join(low, high, 0))
            .collect();
        b.set_phi(phi, args);
    }
    if changed { b.finish() } else { function }
}

struct Widener<'b> {
    b: &'b Builder,
    /// Halves that other arithmetic uses, so that a wide copy of them would only be more work.
    needed_alone: Vec<bool>,
    joined: FxHashMap<(Value, Value), Option<Expr<'b>>>,
    /// New phis that lack their operands, with their halves.
    pending: Vec<(Expr<'b>, Expr<'b>, Expr<'b>)>,
}

type Pair<'b> = (Expr<'b>, Expr<'b>);

/// One 64-bit sum or difference in halves: the lower halves of its operands, and the upper half before the carry.
struct CarryChain<'b> {
    op: Alu,
    lows: [Expr<'b>; 2],
    upper: Expr<'b>,
}

impl<'b> CarryChain<'b> {
    fn find(low: Expr<'b>, high: Expr<'b>) -> Option<CarryChain<'b>> {
        let zero = low.builder().b32(0);
        let link = |op, flag, upper, bit: Expr<'b>| {
            let [condition, one, other] = bit.operands_of(Alu::Select)?;
            let (lows, [x, y]) = (condition.operands_of(flag)?, low.operands_of(op)?);
            let same = lows == [x, y] || (op == Alu::Add && lows == [y, x]);
            (same && one.constant() == Some(1) && other == zero).then_some(CarryChain {
                op,
                lows,
                upper,
            })
        };
        match (high.op(), high.args().as_slice()) {
            (Op::Alu(Alu::Add), &[x, y]) => {
                link(Alu::Add, Alu::Carry, x, y).or_else(|| link(Alu::Add, Alu::Carry, y, x))
            }
            (Op::Alu(Alu::Sub), &[x, y]) => link(Alu::Sub, Alu::ULt, x, y),
            _ => link(Alu::Add, Alu::Carry, zero, high),
        }
    }

    /// The two operands. Every way of sharing out the upper half is right, so take the one that joins best.
    fn operands(&self) -> [Pair<'b>; 2] {
        let zero = self.upper.builder().b32(0);
        let splits =
            [Some([self.upper, zero]), self.upper.operands_of(self.op)].into_iter().flatten();
        let ways = splits
            .flat_map(|[x, y]| [Some([x, y]), (self.op == Alu::Add).then_some([y, x])])
            .flatten();
        let pairs = ways.map(|[x, y]| [(self.lows[0], x), (self.lows[1], y)]);
        pairs
            .max_by_key(|pairs| pairs.iter().map(|&(low, high)| affinity(low, high)).sum::<u32>())
            .expect("one way")
    }
}

/// How surely `low` and `high` are the halves of one value.
fn affinity(low: Expr<'_>, high: Expr<'_>) -> u32 {
    let same_first_operand = || low.args()[0] == high.args()[0];
    match (low.op(), high.op()) {
        (Op::Const(_), Op::Const(_)) => 4,
        (Op::Fixed(_, offset, _), Op::Fixed(_, next, _)) if offset.checked_add(4) == Some(next) => {
            4
        }
        (Op::Alu(Alu::Lo), Op::Alu(Alu::Hi)) if same_first_operand() => 4,
        (Op::Alu(Alu::Select), Op::Alu(Alu::Select)) if same_first_operand() => 3,
        (Op::Phi, Op::Phi)
            if low.block() == high.block() && low.is_uniform() == high.is_uniform() =>
        {
            3
        }
        _ if high.with_constant(Alu::Ashr) == Some((low, 31))
            || CarryChain::find(low, high).is_some() =>
        {
            4
        }
        _ if low.is_uniform() && !high.is_uniform() => 0,
        (_, Op::Const(0)) => 2,
        _ => u32::from(low.is_uniform() == high.is_uniform()),
    }
}

impl<'b> Widener<'b> {
    fn join(&mut self, low: Expr<'b>, high: Expr<'b>, depth: u32) -> Expr<'b> {
        if low.op() == Op::Undef && high.op() == Op::Undef {
            return self.b.undef(Type::B64);
        }
        self.recombine(low, high, depth).unwrap_or_else(|| {
            self.b.place_at_later(low, high);
            low.pack(high)
        })
    }

    /// The pair as the result of one wide operation.
    fn recombine(&mut self, low: Expr<'b>, high: Expr<'b>, depth: u32) -> Option<Expr<'b>> {
        let key = (low.value(), high.value());
        if let Some(&known) = self.joined.get(&key) {
            return known;
        }
        let wide = if depth < MAX_DEPTH { self.recombine_anew(low, high, depth + 1) } else { None };
        self.joined.insert(key, wide);
        wide
    }

    fn recombine_anew(&mut self, low: Expr<'b>, high: Expr<'b>, depth: u32) -> Option<Expr<'b>> {
        let b = self.b;
        let (lows, highs) = (low.args(), high.args());
        let (op, pairs) = match (low.op(), high.op()) {
            (Op::Phi, Op::Phi) if low.block() == high.block() => {
                let phi = b.phi(low.block(), Type::B64, low.is_uniform() && high.is_uniform());
                self.pending.push((phi, low, high));
                return Some(phi);
            }
            (Op::Alu(Alu::Select), Op::Alu(Alu::Select)) if lows[0] == highs[0] => {
                let [if_set, if_clear] = [1, 2].map(|i| self.join(lows[i], highs[i], depth));
                b.place_at_later(low, high);
                return Some(lows[0].select(if_set, if_clear));
            }
            _ if self.needed_alone.get(high.value().index()) == Some(&true) => return None,
            (Op::Alu(op @ (Alu::And | Alu::Or | Alu::Xor)), other) if other == op.into() => {
                let ways =
                    [[0, 1], [1, 0]].map(|[x, y]| [(lows[0], highs[x]), (lows[1], highs[y])]);
                (
                    op,
                    ways.into_iter()
                        .find(|pairs| pairs.iter().all(|&(low, high)| affinity(low, high) >= 3))?,
                )
            }
            _ => match CarryChain::find(low, high) {
                Some(chain) => (chain.op, chain.operands()),
                None => return self.with_unchanged_half(low, high, depth),
            },
        };
        let [x, y] = pairs.map(|(low, high)| self.join(low, high, depth));
        b.place_at_later(low, high);
        Some(x.binary(op, y))
    }

    /// A bit operation with a constant that leaves one half alone: an offset in known zeroes, or a float's sign.
    fn with_unchanged_half(
        &mut self,
        low: Expr<'b>,
        high: Expr<'b>,
        depth: u32,
    ) -> Option<Expr<'b>> {
        [(Alu::Or, 0), (Alu::Xor, 0), (Alu::And, u64::from(u32::MAX))].into_iter().find_map(
            |(op, neutral)| {
                let in_low = low.with_constant(op).map(|(x, c)| (x, high, c | neutral << 32));
                let in_high = high.with_constant(op).map(|(x, c)| (low, x, c << 32 | neutral));
                let (x, y, constant) =
                    in_low.into_iter().chain(in_high).find(|&(x, y, _)| affinity(x, y) == 4)?;
                let whole = self.join(x, y, depth);
                self.b.place_at_later(low, high);
                Some(whole.binary(op, constant))
            },
        )
    }
}
