//! Streams that write a word of memory, or wait for one.

use hip_api::{Operation, Word};

use crate::params::Address;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

fn write(stream: StreamArg, word: Word, value: u64) -> Result {
    // SAFETY: the program keeps the word valid.
    Ok(unsafe { stream.enqueue(Operation::write_value(stream.device(), word, value)?) }?)
}

fn wait(stream: StreamArg, word: Word, wanted: u64, comparison: u32, mask: u64) -> Result {
    let holds: fn(u64, u64, u64) -> bool = match comparison {
        0 => |found, wanted, _| found >= wanted,
        1 => |found, wanted, _| found == wanted,
        2 => |found, wanted, _| found & wanted != 0,
        3 => |found, wanted, mask| !(found | wanted) & mask != 0,
        _ => return Err(Status::InvalidValue),
    };
    let operation = Operation::wait_for_value(stream.device(), word, move |found| {
        holds(found & mask, wanted, mask)
    })?;
    // SAFETY: the program keeps the word valid.
    Ok(unsafe { stream.enqueue(operation) }?)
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
