//! One launch of a kernel, with the results that it must give.

use std::iter::zip;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Fills outputs before a launch. As a float it is a NaN, which matches nothing.
const POISON: u8 = 0xff;
/// Poisoned bytes after each output, where a lane that ignored its bounds check would write.
const GUARD_BYTES: usize = 1024;

/// The shape and arguments of a launch, the same for every runtime.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// The grid, in blocks.
    pub grid: Vec<usize>,
    /// A block, in threads, with as many axes as the grid.
    pub block: Vec<usize>,
    /// In the kernel's order.
    pub arguments: Vec<Argument>,
}

/// A kernel argument.
#[derive(Clone, Serialize, Deserialize)]
pub enum Argument {
    /// The bits of an `int` or a `float`.
    Scalar(u32),
    /// A buffer that the kernel only reads.
    Input(ByteBuf),
    /// A buffer that the kernel writes, as it is before the launch.
    Output(ByteBuf),
}

/// What an output must hold after one launch.
pub enum Expected {
    /// These words.
    Exact(Vec<u32>),
    /// These floats, within a tolerance that is absolute up to 1 and relative above.
    Close(Vec<f32>, f32),
    /// These words, in all but the given share of places.
    Mostly(Vec<u32>, f32),
}

impl Expected {
    fn bytes(&self) -> usize {
        match self {
            Self::Exact(words) | Self::Mostly(words, _) => size_of_val(&words[..]),
            Self::Close(floats, _) => size_of_val(&floats[..]),
        }
    }

    fn check(&self, output: &[u8]) -> Result<()> {
        ensure!(
            output.len() == self.bytes() + GUARD_BYTES,
            "it came back with {} bytes",
            output.len()
        );
        let (data, guard) = output.split_at(self.bytes());
        ensure!(guard.iter().all(|&byte| byte == POISON), "the kernel wrote past its end");
        let words = data.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
        match self {
            Self::Exact(expected) => compare(words, expected, 0.0, |a, b| a == b),
            Self::Mostly(expected, share) => compare(words, expected, *share, |a, b| a == b),
            Self::Close(expected, tolerance) => {
                compare(words.map(f32::from_bits), expected, 0.0, |a, b| {
                    (a - b).abs() <= tolerance * b.abs().max(1.0)
                })
            }
        }
    }
}

fn compare<T: Copy + std::fmt::Display>(
    actual: impl Iterator<Item = T>,
    expected: &[T],
    share_allowed: f32,
    matches: impl Fn(T, T) -> bool,
) -> Result<()> {
    let mut misses = zip(actual, expected)
        .enumerate()
        .filter(|&(_, (actual, &expected))| !matches(actual, expected));
    if let Some((index, (found, wanted))) = misses.next() {
        let (wrong, total) = (1 + misses.count(), expected.len());
        if wrong as f32 > share_allowed * total as f32 {
            bail!(
                "{wrong} of {total} values are wrong, first [{index}] = {found} instead of {wanted}"
            );
        }
    }
    Ok(())
}

/// A launch and its right answer, built argument by argument.
pub struct Case {
    /// What to run.
    pub launch: Launch,
    expected: Vec<Expected>,
}

impl Case {
    /// A launch of `grid` blocks.
    pub fn new<const N: usize>(grid: [usize; N], block: [usize; N]) -> Self {
        Self {
            launch: Launch { grid: grid.into(), block: block.into(), arguments: Vec::new() },
            expected: Vec::new(),
        }
    }

    /// A launch of enough blocks to give each of `size` elements a thread.
    pub fn covering<const N: usize>(size: [usize; N], block: [usize; N]) -> Self {
        Self::new(std::array::from_fn(|axis| size[axis].div_ceil(block[axis])), block)
    }

    /// Adds an `int`.
    pub fn int(self, value: usize) -> Self {
        self.with(Argument::Scalar(i32::try_from(value).expect("sizes fit an int").cast_unsigned()))
    }

    /// Adds a `float`.
    pub fn float(self, value: f32) -> Self {
        self.with(Argument::Scalar(value.to_bits()))
    }

    /// Adds a buffer that the kernel reads.
    pub fn input<T: Pod>(self, values: &[T]) -> Self {
        self.with(Argument::Input(ByteBuf::from(bytemuck::cast_slice(values))))
    }

    /// Adds a buffer that the kernel fills.
    pub fn output(self, expected: Expected) -> Self {
        self.updated::<u8>(&[], expected)
    }

    /// Adds a buffer that starts as `initial` and that the kernel changes.
    pub fn updated<T: Pod>(mut self, initial: &[T], expected: Expected) -> Self {
        let mut bytes = bytemuck::cast_slice(initial).to_vec();
        bytes.resize(expected.bytes() + GUARD_BYTES, POISON);
        self.expected.push(expected);
        self.with(Argument::Output(bytes.into()))
    }

    fn with(mut self, argument: Argument) -> Self {
        self.launch.arguments.push(argument);
        self
    }

    /// Checks the output buffers of one launch.
    pub fn check(&self, outputs: &[ByteBuf]) -> Result<()> {
        ensure!(outputs.len() == self.expected.len(), "{} outputs came back", outputs.len());
        for (index, (expected, output)) in zip(&self.expected, outputs).enumerate() {
            expected.check(output).with_context(|| format!("output {index}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks `expected` against an output whose first elements a kernel set to `written`.
    fn verdict<T: Pod>(expected: Expected, written: &[T]) -> Result<(), String> {
        let case = Case::new([1], [1]).output(expected);
        let Argument::Output(mut bytes) = case.launch.arguments[0].clone() else {
            panic!("not an output")
        };
        bytes[..size_of_val(written)].copy_from_slice(bytemuck::cast_slice(written));
        case.check(&[bytes]).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_wrong_word_is_named() {
        assert_eq!(verdict(Expected::Exact(vec![1, 2]), &[1u32, 2]), Ok(()));
        assert_eq!(
            verdict(Expected::Exact(vec![1, 2]), &[1u32, 3]).unwrap_err(),
            "output 0: 1 of 2 values are wrong, first [1] = 3 instead of 2"
        );
    }

    #[test]
    fn tolerances_have_limits() {
        assert_eq!(verdict(Expected::Close(vec![0.0, 100.0], 0.01), &[0.005f32, 100.5]), Ok(()));
        assert!(verdict(Expected::Close(vec![0.0, 100.0], 0.01), &[0.02f32, 100.0]).is_err());
        assert_eq!(verdict(Expected::Mostly(vec![0; 4], 0.25), &[0u32, 1, 0, 0]), Ok(()));
        assert!(verdict(Expected::Mostly(vec![0; 4], 0.25), &[0u32, 1, 1, 0]).is_err());
    }

    #[test]
    fn writing_too_little_or_too_much_fails() {
        assert!(
            verdict(Expected::Close(vec![0.0, 0.0], 1.0), &[0.0f32]).unwrap_err().contains("NaN")
        );
        assert!(
            verdict(Expected::Exact(vec![0]), &[0u32, 0]).unwrap_err().contains("past its end")
        );
    }
}
