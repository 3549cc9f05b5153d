//! An SSA IR of wave-level values, with its passes.
//!
//! A [`Function`] describes what one *wave* of 32 or 64 lanes does. Control flow belongs to the whole wave, as it does
//! on the hardware: lanes never take different branches, they are switched off by masks.
//!
//! - A value is **uniform** (one per wave) or **varying** (one per lane). That is inferred, never declared: an
//!   operation on a varying operand is varying, and a uniform operand stands for the same value in every lane.
//! - A varying [`Type::Bool`] is a **lane mask**. There is no implicit EXEC: each memory operation takes its mask as
//!   an operand, and a register write under a mask is an [`Op::Merge`].
//! - Values are bits. A float operation reads [`Type::B32`] as `f32` and [`Type::B64`] as `f64`.
//! - Every pure operation is total, so it may run for lanes that are switched off.
//! - Memory comes in the spaces of [`Space`]. Only lanes in an access's mask touch memory or fault.
//!
//! Functions are made and changed through a [`Builder`], print and parse as text, and are checked by [`verify`].

#![forbid(unsafe_code)]
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod address;
mod alu;
mod builder;
pub mod cfg;
mod eval;
mod expr;
mod fold;
mod function;
mod known_bits;
mod layout;
mod op;
pub mod passes;
mod product;
pub mod strides;
mod text;
mod verify;

pub use alu::Alu;
pub use builder::Builder;
pub use eval::{eval, eval_atomic};
pub use expr::{Expr, Operand};
pub use function::{Block, Function, Inst, Terminator, Trap, Value};
pub use op::{Access, AtomicOp, Axis, Half, Input, Op, Segment, Space, Type, Width};
pub use product::{Element, Product};
pub use text::ParseError;
pub use verify::{VerifyError, verify};

/// The rate of [`Op::Clock`].
pub const CLOCK_KHZ: u32 = 100_000;
/// The rate at which kernels count cycles. Programs turn cycles into time by the rate that their device states.
pub const CYCLE_KHZ: u32 = 20 * CLOCK_KHZ;

/// Where in the [queue segment](Segment::Queue) a dispatch has words of its own, which start as 0.
pub const GRID_BARRIERS: std::ops::Range<u32> = 256..768;

/// Upper half of every flat address that means LDS. Its lower half is the LDS address.
pub const LDS_APERTURE: u32 = 0x0001_0000;
/// Upper half of every flat address that means a lane's private memory.
pub const PRIVATE_APERTURE: u32 = 0x0002_0000;
/// The most work-items that a workgroup can have.
pub const MAX_WORKGROUP_SIZE: u32 = 1024;

/// Declares an enum whose variants each have a name in the text form.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The variant with this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use named_enum;
