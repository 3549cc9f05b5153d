//! What stops a dispatch.

use std::fmt;

use wave_lift::Gap;

/// Why a dispatch stopped early. `Display` says so in one sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// The workgroup that it happened in.
    pub workgroup: [u32; 3],
    /// The instruction's offset in its code object, if it is known.
    pub offset: Option<u32>,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access to memory that the kernel may not touch.
    BadAddress {
        /// The address; a flat one, if it is in private memory.
        address: u64,
    },
    /// The kernel called `abort`, or failed an `assert`.
    Trap,
    /// The dispatch or an instruction in it is beyond the engine; the text says how.
    Unsupported(String),
    /// A call through a pointer to something that is not a function, or running off the end of the code.
    BadJump,
    /// [`View::while_waiting`](crate::View::while_waiting) ended it.
    Cancelled,
    /// There was no memory for a workgroup's state.
    OutOfMemory,
    /// Under [`Tier::Compare`](crate::Tier::Compare), the tiers left different values at this address.
    TiersDisagree {
        /// The address.
        address: u64,
        /// What the interpreter and the JIT left there.
        values: [u64; 2],
    },
}

impl FaultKind {
    /// What happens when a kernel with these gaps reaches the one at `offset`.
    pub fn unsupported_at(gaps: &[Gap], offset: u32) -> FaultKind {
        let gap = gaps.iter().find(|gap| gap.offset == offset);
        FaultKind::Unsupported(
            gap.map_or_else(|| format!("it stops at offset {offset:#x}"), Gap::to_string),
        )
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {} ", self.kernel)?;
        match &self.kind {
            FaultKind::BadAddress { address }
                if address >> 32 == u64::from(wave_ir::PRIVATE_APERTURE) =>
            {
                write!(f, "went past the end of its stack, to byte {}", *address as u32)
            }
            FaultKind::BadAddress { address } => {
                write!(f, "accessed the invalid address {address:#x}")
            }
            FaultKind::TiersDisagree { address, values: [interpreted, compiled] } => write!(
                f,
                "left {interpreted:#x} at {address:#x} when interpreted but {compiled:#x} when compiled,"
            ),
            FaultKind::Cancelled => return write!(f, "was cancelled"),
            FaultKind::Trap => write!(f, "aborted"),
            FaultKind::Unsupported(why) => return write!(f, "cannot run: {why}"),
            FaultKind::BadJump => {
                write!(f, "jumped to an address that is no function")
            }
            FaultKind::OutOfMemory => {
                return write!(f, "cannot run: there is no memory for its stacks and registers");
            }
        }?;
        let [x, y, z] = self.workgroup;
        write!(f, " in workgroup ({x}, {y}, {z})")?;
        self.offset.map_or(Ok(()), |offset| write!(f, " at offset {offset:#x}"))
    }
}

impl std::error::Error for Fault {}
