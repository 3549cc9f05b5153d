//! The processor's float mode while kernels run.

use std::arch::asm;

/// Rounding to nearest, with denormals and no traps, whatever the host program has set for its own thread.
pub(super) struct DefaultFloatMode(u32);

impl DefaultFloatMode {
    const DEFAULT: u32 = 0x1f80;
    /// The bits that record past exceptions, and control nothing.
    const FLAGS: u32 = 0x3f;

    pub(super) fn enter() -> DefaultFloatMode {
        let mut saved = 0;
        // SAFETY: this stores four bytes.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut saved, options(nostack, preserves_flags)) };
        if saved & !Self::FLAGS != Self::DEFAULT {
            Self::load(Self::DEFAULT);
        }
        DefaultFloatMode(saved)
    }

    fn load(mode: u32) {
        // SAFETY: the mode is the default, or the one that this thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack, readonly)) };
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        DefaultFloatMode::load(self.0);
    }
}
