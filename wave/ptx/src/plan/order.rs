//! Keeps the order of accesses that AMD's hardware gives for nothing.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;
use wave_ir::{Access, Function, Op, Space, Value};

/// Follows a set of flags through the function until nothing changes. `step` may ask for something to be done before an
/// instruction, and those instructions are the result.
fn find_places(function: &Function, step: impl Fn(Value, &mut u8) -> bool) -> FxHashSet<Value> {
    let (mut entering, mut places) = (vec![0u8; function.blocks().len()], FxHashSet::default());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in function.blocks() {
            let mut flags = entering[block.index()];
            places.extend(function.values_in(block).filter(|&value| step(value, &mut flags)));
            for next in function.successors(block) {
                changed |= next <= block && flags & !entering[next.index()] != 0;
                entering[next.index()] |= flags;
            }
        }
    }
    places
}

/// Where the threads of a warp must wait for each other.
///
/// A wave does one access for all lanes before it starts the next, and code may rely on that with no barrier to show for
/// it. So two accesses to one space are kept apart unless both only read.
pub(super) fn syncs(function: &Function) -> FxHashSet<Value> {
    const GLOBAL: u8 = 0b01;
    const LDS: u8 = 0b10;
    const WRITTEN: u8 = 2;

    // The pieces of one instruction have no order among themselves.
    let mut last = [None; 2];
    let mut is_later_piece = |value: &Value| {
        let inst = &function[*value];
        let Some(access) = inst.op.access().filter(|it| it.space != Space::Private) else {
            return false;
        };
        let instruction = Some((inst.block, access.pc, std::mem::discriminant(&inst.op)));
        std::mem::replace(&mut last[usize::from(access.space == Space::Lds)], instruction)
            == instruction
    };
    let later_pieces: FxHashSet<_> = function.values().filter(&mut is_later_piece).collect();

    find_places(function, |value, touched| {
        let op = function[value].op;
        let spaces = match (op, op.access()) {
            (Op::Barrier, _) => {
                *touched = 0;
                return false;
            }
            // These may be what tells the wave that other memory is ready.
            (Op::Fence | Op::Load(Access { coherent: true, .. }), _) => GLOBAL | LDS,
            (_, Some(Access { space: Space::Global, .. })) => GLOBAL,
            (_, Some(Access { space: Space::Lds, .. })) => LDS,
            _ => return false,
        };
        let written = spaces << WRITTEN;
        let (own, rivals) =
            if op.has_effect() { (written, written | spaces) } else { (spaces, written) };
        let conflicts = *touched & rivals != 0 && !later_pieces.contains(&value);
        *touched = if conflicts { own } else { *touched | own };
        conflicts
    })
}

/// The stores and atomic operations that need a fence before them.
///
/// AMD's code releases data by waiting for its stores. Before gfx10 that is the same instruction that waits for loads, so it
/// only counts where the store could be a flag: in a kernel that also listens to others, or at one address for all lanes.
pub(super) fn releases(function: &Function) -> FxHashSet<Value> {
    let reads_flags = function.contains(|op| matches!(op, Op::Load(access) if access.coherent));
    let listens = reads_flags
        || function.contains(|op| matches!(op, Op::Atomic(_, it) if it.space == Space::Global));
    find_places(function, |value, has_stored| {
        let inst = &function[value];
        match inst.op {
            Op::Store(access) | Op::Atomic(_, access) if access.space == Space::Global => {
                let may_be_flag = listens || !function[inst.args[1]].varying;
                let releases = access.coherent && may_be_flag && *has_stored != 0;
                let is_data = reads_flags || !inst.op.has_result();
                *has_stored = u8::from(is_data || *has_stored != 0 && !releases);
                return releases;
            }
            Op::Fence => *has_stored = 0,
            _ => {}
        }
        false
    })
}
