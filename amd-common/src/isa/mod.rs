//! The AMD GPU processors, and the target ids that name them together with their modes.

mod processor;
mod target;

pub use processor::{Processor, Version};
pub use target::{Feature, TargetError, TargetId};
