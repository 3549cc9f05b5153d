//! Making and changing functions.

use std::cell::{Cell, RefCell};

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::Dominators;
use crate::function::Args;
use crate::known_bits::{Known, possible_ones};
use crate::{Alu, Block, Expr, Function, Input, Inst, Op, Terminator, Type, Value, fold, layout};

pub(crate) struct DraftInst {
    pub(crate) inst: Inst,
    /// Its place in its block. Ties are broken by number, and operands are pulled forward where needed.
    pub(crate) order: u32,
    /// The value that stands for it now; at first, itself.
    replacement: Value,
}

pub(crate) struct DraftBlock {
    /// In the order of the phis' operands. It may list edges that a new terminator has since removed.
    pub(crate) predecessors: Vec<Block>,
    pub(crate) terminator: Terminator,
}

/// What a pure instruction computes.
#[derive(PartialEq, Eq, Hash)]
struct Key(Op, u128);

impl Key {
    fn new(op: Op, ty: Type, args: &[Value]) -> Key {
        Key(op, args.iter().fold(ty as u128, |packed, arg| packed << 32 | u128::from(arg.as_u32())))
    }
}

/// While a function is first being built, little is known of its dominators.
fn dominates(tree: Option<&Dominators>, above: Block, below: Block) -> bool {
    above == below || above == Block::ENTRY || tree.is_some_and(|tree| tree.dominates(above, below))
}

/// A function in the making. Instructions know their place, so there are no lists to keep in step.
pub(crate) struct Draft {
    pub(crate) wave_size: u32,
    pub(crate) insts: PrimaryMap<Value, DraftInst>,
    pub(crate) blocks: PrimaryMap<Block, DraftBlock>,
    /// Pure instructions by what they compute.
    computed: FxHashMap<Key, Value>,
    dominators: Option<Dominators>,
}

impl Draft {
    pub(crate) fn resolve(&self, mut value: Value) -> Value {
        while self.insts[value].replacement != value {
            value = self.insts[value].replacement;
        }
        value
    }

    /// Whether the result is varying, and which of its bits may be set.
    fn facts(&self, op: Op, ty: Type, args: &[Value]) -> (bool, u64) {
        let mut known = [Known::default(); 3];
        let mut varying = false;
        for (known, &arg) in known.iter_mut().zip(args) {
            let arg = &self.insts[arg].inst;
            *known = Known { ones: arg.ones, constant: matches!(arg.op, Op::Const(_)) };
            varying |= arg.varying;
        }
        (op.is_varying(varying), possible_ones(op, ty, self.wave_size, known))
    }

    /// Finds a value that computes the same and is available in `block`, or else notes that `value` does.
    fn share(&mut self, op: Op, ty: Type, args: &[Value], block: Block, value: Value) -> Value {
        let known = self.computed.entry(Key::new(op, ty, args)).or_insert(value);
        if *known != value {
            let home = self.insts[*known].inst.block;
            if !dominates(self.dominators.as_ref(), home, block) {
                *known = value;
            }
        }
        let shared = *known;
        if shared == value { value } else { self.resolve(shared) }
    }
}

/// Builds a function or edits one, simplifying and sharing instructions as they are made.
///
/// New instructions go to the cursor, which [`Builder::append_to`] and [`Builder::place_at`] move.
pub struct Builder {
    pub(crate) draft: RefCell<Draft>,
    block: Cell<Block>,
    /// The order of new instructions, or `None` to put each after all others.
    order: Cell<Option<u32>>,
}

impl Builder {
    /// Starts a function that has only its entry block.
    pub fn new(wave_size: u32) -> Builder {
        let draft = Draft {
            wave_size,
            insts: PrimaryMap::new(),
            blocks: PrimaryMap::new(),
            computed: FxHashMap::default(),
            dominators: None,
        };
        let builder = Builder {
            draft: RefCell::new(draft),
            block: Cell::new(Block::ENTRY),
            order: Cell::new(None),
        };
        builder.add_block();
        builder
    }

    /// Starts from a copy of `function`, in which values and blocks keep their numbers. Edges may only be removed.
    pub fn edit(function: &Function) -> Builder {
        let builder = Builder::new(function.wave_size);
        let mut draft = builder.draft.borrow_mut();
        let insts = function.insts.iter();
        draft.insts = insts
            .map(|(value, inst)| DraftInst {
                inst: inst.clone(),
                order: value.as_u32(),
                replacement: value,
            })
            .collect();
        let blocks = function.blocks.values();
        draft.blocks = blocks
            .map(|block| DraftBlock {
                predecessors: block.predecessors.clone(),
                terminator: block.terminator.clone(),
            })
            .collect();
        let leaves = function
            .values_in(Block::ENTRY)
            .filter(|&value| function[value].op.is_pure() && function[value].args.is_empty());
        draft.computed.extend(
            leaves.map(|value| (Key::new(function[value].op, function[value].ty, &[]), value)),
        );
        draft.dominators = Some(Dominators::new(function));
        drop(draft);
        builder
    }

    /// Drops what is dead or unreachable, joins blocks that always follow each other, and numbers the rest.
    pub fn finish(self) -> Function {
        layout::lay_out(self.draft.into_inner())
    }

    /// How many lanes a wave has.
    pub fn wave_size(&self) -> u32 {
        self.draft.borrow().wave_size
    }

    /// The integer type with one bit a lane.
    pub fn ballot_type(&self) -> Type {
        if self.wave_size() == 64 { Type::B64 } else { Type::B32 }
    }

    /// Adds a block that exits.
    pub fn add_block(&self) -> Block {
        self.draft
            .borrow_mut()
            .blocks
            .push(DraftBlock { predecessors: Vec::new(), terminator: Terminator::Exit })
    }

    /// Moves the cursor to the end of `block`.
    pub fn append_to(&self, block: Block) {
        self.block.set(block);
        self.order.set(None);
    }

    /// Moves the cursor to where `value` is computed.
    pub fn place_at(&self, value: Value) {
        let draft = self.draft.borrow();
        self.block.set(draft.insts[value].inst.block);
        self.order.set(Some(draft.insts[value].order));
    }

    /// Moves the cursor to just before the existing instruction `value`.
    pub(crate) fn place_before(&self, value: Value) {
        self.place_at(value);
        self.order.update(|order| order.map(|order| order.saturating_sub(1)));
    }

    /// The blocks that `block` may go to.
    pub fn successors(&self, block: Block) -> SmallVec<[Block; 2]> {
        self.draft.borrow().blocks[block].terminator.successors()
    }

    /// Ends `block` with `terminator`, or with a jump if its outcome is known. Says whether it was.
    pub fn terminate(&self, block: Block, terminator: Terminator) -> bool {
        let known = terminator.operand().and_then(|operand| self.get(operand).known());
        let terminator = match (terminator, known) {
            (Terminator::Branch(_, [taken, other]), _) if taken == other => Terminator::Jump(taken),
            (Terminator::Branch(_, targets), Some(bits)) => {
                Terminator::Jump(targets[usize::from(bits == 0)])
            }
            (Terminator::Switch(_, cases, default), Some(bits)) => Terminator::Jump(
                cases.iter().find(|case| case.0 == bits).map_or(default, |case| case.1),
            ),
            (terminator, _) => terminator,
        };
        let mut draft = self.draft.borrow_mut();
        for successor in terminator.successors() {
            let predecessors = &mut draft.blocks[successor].predecessors;
            if !predecessors.contains(&block) {
                predecessors.push(block);
            }
        }
        draft.blocks[block].terminator = terminator;
        known.is_some()
    }

    /// A handle on what stands for `value` now.
    pub fn get(&self, value: Value) -> Expr<'_> {
        Expr { builder: self, value: self.draft.borrow().resolve(value) }
    }

    /// Makes every use of `old` a use of `new`. That removes `old`, even if it has an effect.
    pub fn replace(&self, old: Value, new: Expr<'_>) {
        let mut draft = self.draft.borrow_mut();
        draft.insts[old].replacement = draft.resolve(new.value);
    }

    /// A constant, cut to its type.
    pub fn constant(&self, ty: Type, bits: u64) -> Expr<'_> {
        self.inst(Op::Const(bits & ty.ones()), ty, &[])
    }

    /// A 32-bit constant.
    pub fn b32(&self, bits: u32) -> Expr<'_> {
        self.constant(Type::B32, bits.into())
    }

    /// A Boolean constant, which is also the full or the empty mask.
    pub fn bool(&self, value: bool) -> Expr<'_> {
        self.constant(Type::Bool, value.into())
    }

    /// Any bits.
    pub fn undef(&self, ty: Type) -> Expr<'_> {
        self.inst(Op::Undef, ty, &[])
    }

    /// Something known from the wave's start.
    pub fn input(&self, input: Input) -> Expr<'_> {
        self.inst(Op::Input(input), input.ty(), &[])
    }

    /// An instruction with no result.
    pub fn effect<'b>(&'b self, op: Op, args: &[Expr<'b>]) {
        self.inst(op, Type::Bool, args);
    }

    /// A lane-wise operation.
    pub fn alu<'b>(&'b self, op: Alu, args: &[Expr<'b>]) -> Expr<'b> {
        let ty = args[op.controlling_operand()].ty();
        let (_, result) = op.signature(ty).unwrap_or_else(|| panic!("there is no {op} of {ty}"));
        self.inst(Op::Alu(op), result, args)
    }

    /// Any instruction but a phi, or something simpler that computes the same.
    pub fn inst<'b>(&'b self, op: Op, ty: Type, args: &[Expr<'b>]) -> Expr<'b> {
        if let Some(simpler) = fold::fold(self, op, ty, args) {
            return simpler;
        }
        let args = self.in_canonical_order(op, args);
        let mut draft = self.draft.borrow_mut();
        let value = draft.insts.next_key();
        let everywhere = op.is_pure() && args.is_empty();
        let block = if everywhere { Block::ENTRY } else { self.block.get() };
        let shared = if op.is_pure() { draft.share(op, ty, &args, block, value) } else { value };
        if shared == value {
            let (varying, ones) = draft.facts(op, ty, &args);
            let order = if everywhere { 0 } else { self.order.get().unwrap_or(value.as_u32()) };
            draft.insts.push(DraftInst {
                inst: Inst { op, ty, args, block, varying, ones },
                order,
                replacement: value,
            });
        }
        Expr { builder: self, value: shared }
    }

    /// A phi, after those that `block` has, whose operands [`Builder::set_phi`] will give. `uniform` promises that they will all be uniform.
    pub fn phi(&self, block: Block, ty: Type, uniform: bool) -> Expr<'_> {
        let mut draft = self.draft.borrow_mut();
        let value = draft.insts.next_key();
        let inst =
            Inst { op: Op::Phi, ty, args: Args::new(), block, varying: !uniform, ones: ty.ones() };
        draft.insts.push(DraftInst { inst, order: u32::MAX, replacement: value });
        Expr { builder: self, value }
    }

    /// Gives `phi` one operand for each predecessor of its block, in the order in which they were terminated.
    pub fn set_phi<'b>(&'b self, phi: Expr<'b>, args: impl IntoIterator<Item = Expr<'b>>) {
        let args = args.into_iter().map(Expr::value).collect();
        self.draft.borrow_mut().insts[phi.value].inst.args = args;
    }

    /// Makes room to share `count` more instructions.
    pub(crate) fn reserve(&self, count: usize) {
        self.draft.borrow_mut().computed.reserve(count);
    }

    /// Simplifies and shares the existing instruction `value` again, now that its operands may have been replaced.
    pub(crate) fn revisit(&self, value: Value) {
        let this = Expr { builder: self, value };
        let (op, ty, args) = (this.op(), this.ty(), this.args());
        self.place_at(value);
        if let Some(simpler) = fold::fold(self, op, ty, &args) {
            return self.replace(value, simpler);
        }
        let args = self.in_canonical_order(op, &args);
        let mut draft = self.draft.borrow_mut();
        if op.is_pure() {
            draft.insts[value].replacement = draft.share(op, ty, &args, self.block.get(), value);
        }
        let (varying, ones) = draft.facts(op, ty, &args);
        let inst = &mut draft.insts[value].inst;
        (inst.args, inst.varying, inst.ones) = (args, varying, ones);
    }

    /// Works out again which bits of an existing phi may be set.
    pub(crate) fn refresh_phi(&self, phi: Expr<'_>) {
        let ones = phi.args().iter().fold(0, |ones, arg| ones | arg.ones());
        self.draft.borrow_mut().insts[phi.value].inst.ones = ones;
    }

    /// Moves the cursor to the later of two values, of which one is computed before every visit to the other.
    pub(crate) fn place_at_later(&self, x: Expr<'_>, y: Expr<'_>) {
        let place = |value: &Value| {
            let inst = &self.draft.borrow().insts[*value];
            (inst.inst.block, inst.order)
        };
        self.place_at(std::cmp::max_by_key(x.value, y.value, place));
    }

    /// Whether `value` is computed before every visit to `block`.
    pub(crate) fn is_available_before(&self, value: Expr<'_>, block: Block) -> bool {
        let home = value.block();
        home != block && dominates(self.draft.borrow().dominators.as_ref(), home, block)
    }

    /// Commutative operands in one order, with a constant second.
    fn in_canonical_order(&self, op: Op, args: &[Expr<'_>]) -> Args {
        let mut values: Args = args.iter().map(|arg| arg.value).collect();
        if matches!(op, Op::Alu(op) if op.is_commutative()) {
            let rank = |arg: Expr<'_>| (arg.constant().is_some(), arg.value);
            if rank(args[0]) > rank(args[1]) {
                values.swap(0, 1);
            }
        }
        values
    }
}
