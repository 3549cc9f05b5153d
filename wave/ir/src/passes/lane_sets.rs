//! Which lanes each mask holds, exactly enough to tell when one lies inside another.
//!
//! Each mask is a Boolean function of *atoms*: comparisons, and whatever else is not mask logic. A value's atom has its
//! number. A phi is a function of the atoms above it and of its own, which stands for all that is not known of it. So
//! after any nest of branches and loops, the restored EXEC is the same function as the one that was saved.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::bdd::{Bdd, Diagrams};
use crate::cfg::Dominators;
use crate::{Alu, Block, Builder, Function, Op, Type, Value};

/// After so many rounds of wrong guesses, no more are made.
const MAX_ROUNDS: usize = 8;

/// What is assumed of a loop's phi, strongest first. The loop's *own lanes* are those that enter it in its first mask
/// phi, which the lifter makes EXEC.
#[derive(Clone, Copy, PartialEq)]
enum Guess {
    /// It holds just those of the loop's own lanes that have left.
    Departed,
    /// It changes only in the loop's own lanes.
    Confined,
    Nothing,
}

pub(super) struct LaneSets<'f> {
    function: &'f Function,
    pub(super) dominators: Dominators,
    pub(super) diagrams: Diagrams,
    sets: Vec<Bdd>,
    guesses: Vec<Guess>,
}

impl<'f> LaneSets<'f> {
    pub(super) fn new(function: &'f Function) -> LaneSets<'f> {
        let count = function.values().len();
        let mut this = LaneSets {
            function,
            dominators: Dominators::new(function),
            diagrams: Diagrams::new(),
            sets: vec![Bdd::FALSE; count],
            guesses: vec![Guess::Departed; count],
        };
        for round in 1.. {
            if round == MAX_ROUNDS {
                this.guesses.fill(Guess::Nothing);
            }
            for value in function.values().filter(|&value| function[value].ty == Type::Bool) {
                let atom = this.diagrams.variable(value.as_u32());
                this.sets[value.index()] = this.describe(value, atom).unwrap_or(atom);
            }
            if this.check_guesses() {
                break;
            }
        }
        this
    }

    /// The lanes of `mask`.
    pub(super) fn of(&self, mask: Value) -> Bdd {
        self.sets[mask.index()]
    }

    /// Whether every one of `lanes` is known to be in `mask`.
    pub(super) fn covers(&mut self, mask: Value, lanes: Bdd) -> bool {
        self.diagrams.implies(lanes, self.sets[mask.index()])
    }

    /// What can be said of `lanes` on the way into `block`, whichever edge is taken.
    pub(super) fn above(&mut self, lanes: Bdd, block: Block) -> Bdd {
        self.diagrams.project(lanes, self.function.value_range(self.dominators.parent(block)).end)
    }

    pub(super) fn mask_phis(&self, block: Block) -> impl Iterator<Item = Value> + use<'f> {
        let function = self.function;
        function.phis(block).filter(move |&phi| function[phi].ty == Type::Bool)
    }

    /// Replaces each mask by the earliest one that holds the same lanes.
    pub(super) fn share_equal_masks(&self, b: &Builder) {
        let function = self.function;
        let mut earliest: FxHashMap<Bdd, Value> = FxHashMap::default();
        for value in function
            .values()
            .filter(|&v| function[v].ty == Type::Bool && function[v].op.has_result())
        {
            let (inst, set) = (&function[value], self.of(value));
            let other = earliest.entry(set).or_insert(value);
            if set == Bdd::FALSE || set == Bdd::TRUE {
                b.replace(value, b.bool(set == Bdd::TRUE));
            } else if self.dominators.dominates(function[*other].block, inst.block)
                && function[*other].varying <= inst.varying
            {
                b.replace(value, b.get(*other));
            } else {
                *other = value;
            }
        }
    }

    /// A mask simpler than `mask` that agrees with it in `lanes`.
    pub(super) fn restrict<'b>(
        &mut self,
        b: &'b Builder,
        mask: Value,
        lanes: Bdd,
        depth: u32,
    ) -> crate::Expr<'b> {
        if self.covers(mask, lanes) {
            return b.bool(true);
        }
        if self.diagrams.excludes(lanes, self.of(mask)) {
            return b.bool(false);
        }
        match self.function[mask].op {
            Op::Alu(op @ (Alu::And | Alu::Or | Alu::Xor)) if depth > 0 => {
                let args = &self.function[mask].args;
                let [x, y] = [args[0], args[1]].map(|arg| self.restrict(b, arg, lanes, depth - 1));
                if [x, y] == [b.get(args[0]), b.get(args[1])] {
                    return b.get(mask);
                }
                b.place_at(mask);
                x.binary(op, y)
            }
            _ => b.get(mask),
        }
    }

    fn describe(&mut self, value: Value, atom: Bdd) -> Option<Bdd> {
        let inst = &self.function[value];
        let operand = |i: usize| self.sets[inst.args[i].index()];
        match inst.op {
            Op::Const(bits) => Some(if bits == 0 { Bdd::FALSE } else { Bdd::TRUE }),
            Op::Undef => Some(Bdd::FALSE),
            Op::Alu(Alu::And) => self.diagrams.and(operand(0), operand(1)),
            Op::Alu(Alu::Or) => self.diagrams.or(operand(0), operand(1)),
            Op::Alu(Alu::Xor) => {
                let flipped = self.diagrams.not(operand(0))?;
                self.diagrams.choose(operand(1), flipped, operand(0))
            }
            Op::Within => self.diagrams.choose(operand(0), operand(1), atom),
            Op::Phi if self.function.is_loop_header(inst.block) => {
                let guessed = self.guess(value, atom);
                if guessed.is_none() {
                    self.guesses[value.index()] = Guess::Nothing;
                }
                guessed
            }
            Op::Phi => {
                let (mut may_be_set, mut may_be_clear) = (Bdd::FALSE, Bdd::FALSE);
                for &arg in &inst.args {
                    let clear = self.diagrams.not(self.of(arg))?;
                    let [set, clear] =
                        [self.of(arg), clear].map(|lanes| self.above(lanes, inst.block));
                    (may_be_set, may_be_clear) = (
                        self.diagrams.or(may_be_set, set)?,
                        self.diagrams.or(may_be_clear, clear)?,
                    );
                }
                let surely_set = self.diagrams.not(may_be_clear)?;
                self.diagrams.choose(atom, may_be_set, surely_set)
            }
            _ => None,
        }
    }

    /// The lanes of a loop's phi on entering the loop, if they are the same on every way in.
    fn initial(&self, phi: Value) -> Option<Bdd> {
        let header = self.function[phi].block;
        let edges = self.function.predecessors(header).iter().zip(&self.function[phi].args);
        let mut entries = edges.filter(|(from, _)| !self.dominators.dominates(header, **from));
        let (_, &first) = entries.next()?;
        entries.all(|(&from, &arg)| from < header && arg == first).then(|| self.of(first))
    }

    fn guess(&mut self, phi: Value, atom: Bdd) -> Option<Bdd> {
        let exec = self.mask_phis(self.function[phi].block).next()?;
        let (own, initial) = (self.initial(exec)?, self.initial(phi)?);
        let guess = &mut self.guesses[phi.index()];
        if *guess == Guess::Departed && (phi == exec || initial != Bdd::FALSE) {
            *guess = Guess::Confined;
        }
        match guess {
            Guess::Departed => self.diagrams.and_not(own, self.sets[exec.index()]),
            Guess::Confined => self.diagrams.choose(own, atom, initial),
            Guess::Nothing => None,
        }
    }

    /// Whether the guess about `phi` holds again after coming round by the edge with this index.
    fn guess_survives(&mut self, phi: Value, edge: usize) -> Option<bool> {
        let exec = self.mask_phis(self.function[phi].block).next()?;
        let [next, next_exec] = [phi, exec].map(|phi| self.of(self.function[phi].args[edge]));
        let (own, initial) = (self.initial(exec)?, self.initial(phi)?);
        Some(match self.guesses[phi.index()] {
            Guess::Departed => self.diagrams.and_not(own, next_exec)? == next,
            _ => self.diagrams.and_not(next, own)? == self.diagrams.and_not(initial, own)?,
        })
    }

    /// Weakens each guess that a back edge does not bear out, and says whether there was none.
    fn check_guesses(&mut self) -> bool {
        let function = self.function;
        let mut all_hold = true;
        for header in function.blocks().filter(|&block| function.is_loop_header(block)) {
            let back_edges = function.predecessors(header).partition_point(|&from| from < header)
                ..function.predecessors(header).len();
            for phi in self.mask_phis(header) {
                let guess = self.guesses[phi.index()];
                if guess != Guess::Nothing
                    && !back_edges.clone().all(|edge| self.guess_survives(phi, edge) == Some(true))
                {
                    self.guesses[phi.index()] =
                        if guess == Guess::Departed { Guess::Confined } else { Guess::Nothing };
                    all_hold = false;
                }
            }
        }
        all_hold
    }
}
