//! Control flow inside one instruction. Every condition here is the same in all lanes.

use wave_ir::{Block, Expr, Terminator, Trap};

use crate::wave::Wave;

impl<'b> Wave<'b> {
    /// Lifts `body` once, as a loop that goes on while it gives true. It may carry values in registers.
    pub(crate) fn repeat(
        &mut self,
        body: impl FnOnce(&mut Self) -> Option<Expr<'b>>,
    ) -> Option<()> {
        let header = self.b.add_block();
        self.b.terminate(self.block, Terminator::Jump(header));
        self.registers.pass_to(header);
        self.registers.enter_loop(header);
        self.go_on_in(header);
        let (again, after) = (body(self)?, self.b.add_block());
        self.b.terminate(self.block, Terminator::Branch(again.value(), [header, after]));
        if self.b.successors(self.block).contains(&header) {
            self.registers.pass_to(header);
        }
        self.go_on_in(after);
        Some(())
    }

    /// Makes the instruction an unsupported one when it is run with some lane on, unless `is_supported`.
    pub(crate) fn require(&mut self, is_supported: Expr<'b>) {
        let (refusal, after) = (self.b.add_block(), self.b.add_block());
        self.may_refuse = true;
        let is_refused = !is_supported & self.exec().any();
        self.b.terminate(refusal, Terminator::Trap(Trap::Unsupported, self.pc));
        self.b.terminate(self.block, Terminator::Branch(is_refused.value(), [refusal, after]));
        self.go_on_in(after);
    }

    fn go_on_in(&mut self, block: Block) {
        self.b.append_to(block);
        self.block = block;
    }
}
