//! Global wave sync: barriers between the waves of different workgroups.

use wave_decode::Ds;
use wave_ir::{Access, AtomicOp, Expr, GRID_BARRIERS, Input, Op, Segment, Space, Type, Width};

use crate::registers::Register;
use crate::wave::Wave;

impl<'b> Wave<'b> {
    /// A barrier is two words: how many waves have come, and how many times all have.
    pub(crate) fn gws_barrier(&mut self, ds: &Ds) -> Option<()> {
        let (b, exec) = (self.b, self.exec());
        let others = self.read_word(ds.address?, 0)?.read_first(exec);
        let number = (self.registers.get(Register::M0).field(16, 6) + u32::from(ds.offset)) & 63;
        let arrivals =
            b.input(Input::Address(Segment::Queue)) + (number * 8 + GRID_BARRIERS.start).zext();
        let access = Access {
            space: Space::Global,
            width: Width::B32,
            coherent: true,
            half: None,
            pc: self.pc,
        };
        let passes = || b.inst(Op::Load(access), Type::B32, &[b.bool(true), arrivals + 4]);
        let add = |mask: Expr<'b>, address: Expr<'b>, amount: Expr<'b>| {
            b.inst(
                Op::Atomic(AtomicOp::Add, Access { coherent: false, ..access }),
                Type::B32,
                &[mask, address, amount],
            )
        };

        let leader = exec & self.lane_id().equals(self.lane_id().read_first(exec));
        let before = passes();
        let is_last = leader & add(leader, arrivals, b.b32(1)).equals(others);
        add(is_last, arrivals, !others);
        b.effect(Op::Fence, &[]);
        add(is_last, arrivals + 4, b.b32(1));
        self.repeat(|_| {
            b.effect(Op::Sleep, &[]);
            Some(passes().equals(before) & exec.any())
        })
    }
}
