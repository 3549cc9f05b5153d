//! Decides how a kernel's lanes are laid over the processor's vectors.
//!
//! A wave is wider than the registers can hold, so lane-wise work runs in *slice loops*: a stretch of code, with any
//! branches and loops inside it, is run for one slice of the lanes after another. A slice loop ends where the wave has
//! to be in step again: at an operation across lanes, at a barrier, and between two accesses through which lanes might
//! communicate. Everything else runs once for the wave. Lane values that outlive their loop are kept in memory, and
//! masks as integers.

mod hazards;
mod permutations;
mod regions;
mod schedule;
mod storage;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wave_ir::address::Address;
use wave_ir::strides::Strides;
use wave_ir::{Alu, Block, Function, Op, Type, Value};

pub(super) use self::regions::Region;
pub(super) use self::storage::{Place, Storage};

/// The most operations that are repeated at each use of a value, rather than keeping it.
const MAX_FLOATING_COST: u32 = 20;

/// Where a value is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    /// Nowhere: only addresses used it, and they have been taken apart.
    Unneeded,
    /// At each use.
    Floating,
    /// Once for the wave.
    Wave,
    /// In the slice loop with this number.
    Slices(u32),
}

/// A part of a slice loop.
pub(super) enum Item {
    Value(Value),
    Region(Region),
}

pub(super) enum Step {
    Wave(Value),
    Slices(u32, Vec<Item>),
}

/// Blocks that the whole wave goes through in order, apart from the regions between them.
pub(super) struct Trace {
    pub(super) first: Block,
    pub(super) steps: Vec<Step>,
    /// The block whose terminator ends the trace.
    pub(super) last: Block,
}

/// What is known of a function's values before any are placed.
pub(super) struct Facts<'f> {
    pub(super) function: &'f Function,
    pub(super) strides: Strides<'f>,
    /// Over whole waves, not slices.
    pub(super) wave_strides: Strides<'f>,
    pub(super) addresses: FxHashMap<Value, Address>,
    /// The pieces of one machine instruction are done together, at the first load or the last store. This lists them
    /// under that one, and has an empty list for the others.
    bundles: FxHashMap<Value, SmallVec<[Value; 4]>>,
    /// The floating values that are linear but for a choice, such as a clamp, with the stride of their usual piece.
    pub(super) piecewise: FxHashMap<Value, i64>,
    /// The shuffles whose pattern is fixed, with the lane that each lane reads.
    pub(super) permutations: FxHashMap<Value, Vec<u32>>,
    use_counts: Vec<u32>,
    homes: Vec<Home>,
}

pub(super) struct Plan<'f> {
    pub(super) facts: Facts<'f>,
    pub(super) traces: Vec<Trace>,
    pub(super) storage: Storage,
}

impl<'f> Plan<'f> {
    pub(super) fn new(function: &'f Function, lanes: u32) -> Plan<'f> {
        let accesses = function.values().filter(|&value| {
            function[value].op.access().is_some() || function[value].op == Op::Prefetch
        });
        let addresses =
            accesses.map(|value| (value, Address::of(function, function[value].args[1]))).collect();
        let homes = vec![Home::Unneeded; function.values().len()];
        let mut facts = Facts {
            function,
            strides: Strides::new(function, lanes),
            wave_strides: Strides::new(function, function.wave_size()),
            addresses,
            bundles: FxHashMap::default(),
            piecewise: FxHashMap::default(),
            permutations: permutations::find(function),
            use_counts: function.use_counts(),
            homes,
        };
        facts.bundle_accesses();
        facts.find_needed();
        facts.find_floating();
        let traces = schedule::schedule(&mut facts);
        let storage = Storage::new(&facts, &traces);
        Plan { facts, traces, storage }
    }
}

impl Facts<'_> {
    pub(super) fn home(&self, value: Value) -> Home {
        self.homes[value.index()]
    }

    /// The values that are computed along with `value`, itself included; none if it is left to another.
    pub(super) fn bundle<'v>(&'v self, value: &'v Value) -> &'v [Value] {
        self.bundles.get(value).map_or(std::slice::from_ref(value), |bundle| bundle)
    }

    /// The instructions of `block`, but for its phis, that have a place in the code.
    pub(super) fn placed_in(&self, block: Block) -> impl Iterator<Item = Value> {
        let values = self.function.values_in(block).filter(|&value| self.is_placed(value));
        values.filter(|value| self.function[*value].op != Op::Phi && !self.bundle(value).is_empty())
    }

    pub(super) fn is_placed(&self, value: Value) -> bool {
        !matches!(self.home(value), Home::Unneeded | Home::Floating)
    }

    /// The phis of `to` that are needed, with the values that they take when coming from `from`.
    pub(super) fn edge_copies(
        &self,
        from: Block,
        to: Block,
    ) -> impl Iterator<Item = (Value, Value)> {
        self.function.edge_copies(from, to).filter(|&(phi, _)| self.is_placed(phi))
    }

    /// The operand that `value` reads in all lanes at once.
    pub(super) fn whole_operand(&self, value: Value) -> Option<Value> {
        let inst = &self.function[value];
        let operand = match inst.op {
            Op::ReadLane | Op::Shuffle => inst.args[0],
            Op::ReadFirst => inst.args[1],
            _ => return None,
        };
        self.function[operand].varying.then_some(operand)
    }

    /// Whether `value` compares something that counts the wave's lanes with something that is the same in all. Its
    /// lanes are then a range, which takes no vector to work out.
    pub(super) fn is_lane_range(&self, value: Value) -> bool {
        let inst = &self.function[value];
        matches!(inst.op, Op::Alu(Alu::Eq | Alu::ULt | Alu::SLt))
            && self.function[inst.args[0]].ty == Type::B32
            && inst.args.iter().all(|&arg| self.strides.of(arg) == self.wave_strides.of(arg))
            && matches!(
                [0, 1].map(|i| self.wave_strides.of(inst.args[i])),
                [Some(0), Some(1)] | [Some(1), Some(0)]
            )
    }

    /// What the code for `value` reads.
    fn operands(&self, value: Value) -> SmallVec<[Value; 8]> {
        if self.permutations.contains_key(&value) {
            return self.function[value].args[..1].into();
        }
        let Some(address) = self.addresses.get(&value) else {
            return self.function[value].args[..].into();
        };
        let data = self
            .bundle(&value)
            .iter()
            .flat_map(|&member| &self.function[member].args[2..])
            .copied();
        [self.function[value].args[0]]
            .into_iter()
            .chain(address.terms.iter().map(|term| term.value))
            .chain(data)
            .collect()
    }

    /// Calls `visit` with each placed value that using `value` reads.
    pub(super) fn visit_sources(&self, value: Value, visit: &mut impl FnMut(Value)) {
        if self.home(value) == Home::Floating {
            self.visit_operands(value, visit);
        } else {
            visit(value);
        }
    }

    /// Calls `visit` with each placed value that computing `value` reads.
    pub(super) fn visit_operands(&self, value: Value, visit: &mut impl FnMut(Value)) {
        self.operands(value).into_iter().for_each(|operand| self.visit_sources(operand, visit));
    }

    fn bundle_accesses(&mut self) {
        let function = self.function;
        let accesses: Vec<_> = function
            .values()
            .filter(|&value| {
                !function[value].op.is_pure()
                    && !matches!(function[value].op, Op::Phi | Op::Prefetch)
            })
            .collect();
        let belong_together = |x: &Value, y: &Value| {
            let (first, second) = (&function[*x], &function[*y]);
            matches!(first.op, Op::Load(_) | Op::Store(_))
                && (first.op, first.block, first.args.first())
                    == (second.op, second.block, second.args.first())
                && self.addresses[x].terms == self.addresses[y].terms
                && self.addresses[x].offset.abs_diff(self.addresses[y].offset) < 1 << 20
        };
        for members in accesses.chunk_by(belong_together).filter(|members| members.len() > 1) {
            let leader =
                members[if function[members[0]].op.has_result() { 0 } else { members.len() - 1 }];
            let mut sorted: SmallVec<_> = members.into();
            sorted.sort_by_key(|member| self.addresses[member].offset);
            self.bundles.extend(members.iter().map(|&member| (member, SmallVec::new())));
            self.bundles.insert(leader, sorted);
        }
    }

    fn find_needed(&mut self) {
        let function = self.function;
        let roots = function.values().filter(|&value| {
            function[value].op.has_effect() || self.addresses.contains_key(&value)
        });
        let mut pending: Vec<_> = roots
            .chain(function.blocks().filter_map(|block| function.terminator(block).operand()))
            .collect();
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.homes[value.index()], Home::Wave) == Home::Unneeded {
                pending.extend(self.operands(value));
            }
        }
    }

    /// The stride of `value` on its steepest piece, if it is made of linear and piecewise linear values.
    fn piece_stride(&self, value: Value) -> Option<i64> {
        let inst = &self.function[value];
        let stride =
            |i: usize| self.strides.of(inst.args[i]).or(self.piecewise.get(&inst.args[i]).copied());
        let constant = || self.function.constant(inst.args[1]);
        let steeper = |x: i64, y: i64| std::cmp::max_by_key(x, y, |stride| stride.unsigned_abs());
        let Op::Alu(op) = inst.op else { return None };
        let stride = match op {
            Alu::Add => stride(0)?.wrapping_add(stride(1)?),
            Alu::Sub => stride(0)?.wrapping_sub(stride(1)?),
            Alu::Mul if stride(0)? == 0 && stride(1)? == 0 => 0,
            Alu::Mul => stride(0)?.wrapping_mul(constant()? as i64),
            Alu::Shl => stride(0)? << (constant()? % 32),
            Alu::Select => {
                self.strides.likely(inst.args[0]).and(Some(steeper(stride(1)?, stride(2)?)))?
            }
            Alu::UMin | Alu::UMax | Alu::SMin | Alu::SMax
                if (stride(0)? == 0) != (stride(1)? == 0) =>
            {
                steeper(stride(0)?, stride(1)?)
            }
            _ => return None,
        };
        (inst.ty == Type::B32).then(|| inst.ty.signed(stride as u64))
    }

    /// The stride that `value` has, or is assumed to have until a test says otherwise.
    pub(super) fn likely_stride(&self, value: Value) -> Option<i64> {
        self.piecewise.get(&value).copied().or(self.strides.likely(value))
    }

    /// Inputs float, and so does cheap index arithmetic, which is scalar work for each slice.
    fn find_floating(&mut self) {
        let function = self.function;
        let mut costs = vec![0; function.values().len()];
        let mut feeds_address = vec![false; costs.len()];
        self.addresses
            .values()
            .flat_map(|address| &address.terms)
            .for_each(|term| feeds_address[term.value.index()] = true);
        for value in function.values().rev() {
            if feeds_address[value.index()] && matches!(function[value].op, Op::Alu(_)) {
                function[value].args.iter().for_each(|arg| feeds_address[arg.index()] = true);
            }
        }
        let mut is_read_whole = vec![false; costs.len()];
        function
            .values()
            .filter_map(|value| self.whole_operand(value))
            .for_each(|operand| is_read_whole[operand.index()] = true);
        for value in function.values().filter(|value| !is_read_whole[value.index()]) {
            let inst = &function[value];
            let cost = match inst.op {
                _ if self.home(value) == Home::Unneeded => continue,
                Op::Const(_) | Op::Undef | Op::Input(_) | Op::Fixed(..) => 0,
                Op::Alu(op)
                    if op < Alu::FAdd
                        && inst.varying
                        && inst.ty != Type::Bool
                        && (self.strides.of(value).is_some()
                            || (feeds_address[value.index()]
                                && self.piece_stride(value).is_some())) =>
                {
                    1 + inst.args.iter().map(|arg| costs[arg.index()]).sum::<u32>()
                }
                _ => continue,
            };
            if cost <= MAX_FLOATING_COST {
                (self.homes[value.index()], costs[value.index()]) = (Home::Floating, cost);
                if self.strides.of(value).is_none() {
                    self.piecewise.extend(self.piece_stride(value).map(|stride| (value, stride)));
                }
            }
        }
    }
}
