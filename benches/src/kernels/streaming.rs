//! Kernels that touch each element once.

use std::iter::zip;

use super::Inputs;
use crate::case::{Case, Expected};

pub fn saxpy(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1000, 6_000_000);
    let a = inputs.one(0.5..2.0f32);
    let (x, y) = (inputs.many(n, -1.0..1.0f32), inputs.many(n, -1.0..1.0f32));
    let result = zip(&x, &y).map(|(x, y)| a * x + y).collect();
    Case::covering([n], [256]).int(n).float(a).input(&x).updated(&y, Expected::Close(result, 1e-6))
}

pub fn triad(inputs: &mut Inputs) -> Case {
    let (n, blocks) = inputs.size((2500, 3), (4_000_000, 1024));
    let scale = inputs.one(0.5..2.0f32);
    let (b, c) = (inputs.many(n, -1.0..1.0f32), inputs.many(n, -1.0..1.0f32));
    let a = zip(&b, &c).map(|(b, c)| b + scale * c).collect();
    Case::new([blocks], [256]).int(n).float(scale).input(&b).input(&c).output(Expected::Close(a, 1e-6))
}

pub fn blend(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1000, 1_000_000);
    let (front, back) = (inputs.many(4 * n, 0.0..1.0f32), inputs.many(4 * n, 0.0..1.0f32));
    let out = (0..4 * n).map(|i| front[i] + (1.0 - front[i | 3]) * back[i]).collect();
    Case::covering([n], [256]).int(n).input(&front).input(&back).output(Expected::Close(out, 1e-6))
}
