//! The AMD GPU processors, and the target ids that name them together with their modes.

mod hsail;
mod processor;
mod resources;
mod target;

pub use processor::{Processor, Version};
pub use target::{Feature, TargetError, TargetId};
