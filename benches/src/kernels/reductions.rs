//! Kernels whose threads combine their values.

use super::Inputs;
use crate::case::{Case, Expected};

pub fn reduce(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1900, 4_000_000);
    let values = inputs.many(n, 0.0..1.0f32);
    let block_sums: Vec<f32> = values.chunks(512).map(|block| block.iter().sum()).collect();
    Case::new([block_sums.len()], [256]).int(n).input(&values).output(Expected::Close(block_sums, 1e-5))
}

pub fn scan(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1000, 1_000_000);
    let values = inputs.many(n, 0..1000u32);
    let mut sums = values.clone();
    for i in (0..n).filter(|i| i % 256 != 0) {
        sums[i] += sums[i - 1];
    }
    let block_sums = values.chunks(256).map(|block| block.iter().sum()).collect();
    Case::covering([n], [256]).int(n).input(&values).output(Expected::Exact(sums)).output(Expected::Exact(block_sums))
}

pub fn histogram(inputs: &mut Inputs) -> Case {
    let (n, blocks) = inputs.size((3000, 3), (4_000_000, 256));
    let bytes = inputs.any::<u8>(n);
    let mut bins = vec![0; 256];
    for &byte in &bytes {
        bins[usize::from(byte)] += 1;
    }
    Case::new([blocks], [256]).int(n).input(&bytes).updated(&[0u32; 256], Expected::Exact(bins))
}
