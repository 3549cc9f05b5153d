//! Streams that write a word of memory, or wait for one.

use std::sync::Arc;

use hip_api::{Device, Graph, Operation, Word};

use crate::launches::enqueue;
use crate::params::{Address, require};
use crate::registry::Handle;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

fn write(stream: StreamArg, word: Word, value: u64) -> Result {
    enqueue(&stream, Operation::write_value(stream.device(), word, value)?)
}

fn wait(stream: StreamArg, word: Word, wanted: u64, comparison: u32, mask: u64) -> Result {
    enqueue(&stream, waiting(stream.device(), word, wanted, comparison, mask)?)
}

fn waiting(
    device: &Device,
    word: Word,
    wanted: u64,
    comparison: u32,
    mask: u64,
) -> Result<Operation> {
    let holds: fn(u64, u64, u64) -> bool = match comparison {
        0 => |found, wanted, _| found >= wanted,
        1 => |found, wanted, _| found == wanted,
        2 => |found, wanted, _| found & wanted != 0,
        3 => |found, wanted, mask| !(found | wanted) & mask != 0,
        _ => return Err(Status::InvalidValue),
    };
    Ok(Operation::wait_for_value(device, word, move |found| holds(found & mask, wanted, mask))?)
}

pub fn write_32(stream: StreamArg, word: Address, value: u32) -> Result {
    write(stream, Word::U32(word.0), value.into())
}

pub fn write_64(stream: StreamArg, word: Address, value: u64) -> Result {
    write(stream, Word::U64(word.0), value)
}

pub fn wait_32(
    stream: StreamArg,
    word: Address,
    wanted: u32,
    comparison: u32,
    mask: u32,
) -> Result {
    wait(stream, Word::U32(word.0), wanted.into(), comparison, mask.into())
}

pub fn wait_64(
    stream: StreamArg,
    word: Address,
    wanted: u64,
    comparison: u32,
    mask: u64,
) -> Result {
    wait(stream, Word::U64(word.0), wanted, comparison, mask)
}

/// `hipStreamBatchMemOpParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Step {
    kind: u32,
    address: Address,
    value: u64,
    comparison: u32,
    unused: [u64; 2],
}

impl Step {
    fn operation(&self, device: &Device) -> Result<Operation> {
        let (narrow, wide, low) =
            (Word::U32(self.address.0), Word::U64(self.address.0), u64::from(u32::MAX));
        match self.kind {
            1 => waiting(device, narrow, self.value & low, self.comparison, low),
            2 => Ok(Operation::write_value(device, narrow, self.value)?),
            4 => waiting(device, wide, self.value, self.comparison, u64::MAX),
            5 => Ok(Operation::write_value(device, wide, self.value)?),
            // Flushes and barriers, which the order of a stream already gives.
            3 | 6 => Ok(Operation::NOTHING),
            _ => Err(Status::InvalidValue),
        }
    }
}

/// `hipBatchMemOpNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BatchNode {
    context: Handle,
    count: u32,
    steps: Address,
    flags: u32,
}

/// What a batch was made from, with its own copy of the steps.
pub(crate) struct Batch(BatchNode, Box<[Step]>);

impl Batch {
    pub fn described(&self) -> BatchNode {
        BatchNode { steps: Address::of_slice(&self.1), ..self.0 }
    }
}

impl BatchNode {
    pub(crate) fn operation(self, device: &Device) -> Result<Operation> {
        const MAX_STEPS: u32 = 256;
        require((1..=MAX_STEPS).contains(&self.count) && self.flags == 0)?;
        // SAFETY: the C caller passes that many.
        let steps = unsafe { self.steps.slice::<Step>(self.count as usize) }?;
        let (mut chain, mut last) = (Graph::default(), None);
        for step in steps {
            last = Some(chain.add(step.operation(device)?, last.as_slice())?);
        }
        Ok(Operation::child(chain)?.noted(Arc::new(Batch(self, steps.into()))))
    }
}

pub fn batch(stream: StreamArg, count: u32, steps: Address, flags: u32) -> Result {
    enqueue(&stream, BatchNode { context: 0, count, steps, flags }.operation(stream.device())?)
}
