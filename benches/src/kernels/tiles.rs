//! Kernels that stage tiles in shared memory.

use std::iter::zip;

use super::Inputs;
use crate::case::{Case, Expected};

pub fn gemm(inputs: &mut Inputs) -> Case {
    let [m, n, k] = inputs.size([35, 50, 41], [400, 400, 400]);
    let (a, b) = (inputs.many(m * k, -1.0..1.0f32), inputs.many(k * n, -1.0..1.0f32));
    let mut c = vec![0.0; m * n];
    for (c_row, a_row) in zip(c.chunks_mut(n), a.chunks(k)) {
        for (a, b_row) in zip(a_row, b.chunks(n)) {
            zip(&mut *c_row, b_row).for_each(|(c, b)| *c += a * b);
        }
    }
    Case::covering([n, m], [16, 16]).int(m).int(n).int(k).input(&a).input(&b).output(Expected::Close(c, 1e-4))
}

pub fn transpose(inputs: &mut Inputs) -> Case {
    let [width, height]: [usize; 2] = inputs.size([75, 44], [2000, 2000]);
    let matrix = inputs.many(width * height, -1.0..1.0f32);
    let out = (0..width * height).map(|i| matrix[i % height * width + i / height].to_bits()).collect();
    let tiles = [width.div_ceil(32), height.div_ceil(32)];
    Case::new(tiles, [32, 8]).int(width).int(height).input(&matrix).output(Expected::Exact(out))
}

pub fn nbody(inputs: &mut Inputs) -> Case {
    let n = inputs.size(300, 4000);
    let softening = 0.01;
    let bodies = inputs.many(4 * n, 0.0..1.0f32);
    let acceleration = |body: &[f32]| {
        let mut sum = [0.0; 4];
        for other in bodies.chunks_exact(4) {
            let offset = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let squared = offset.iter().map(|d| d * d).sum::<f32>() + softening;
            let pull = other[3] / (squared * squared.sqrt());
            zip(&mut sum, offset).for_each(|(sum, d)| *sum += d * pull);
        }
        sum
    };
    let accelerations = bodies.chunks_exact(4).flat_map(acceleration).collect();
    // The pulls largely cancel, so the rounding error follows their number and not their sum.
    let tolerance = 1e-6 * n as f32;
    Case::covering([n], [256]).int(n).float(softening).input(&bodies).output(Expected::Close(accelerations, tolerance))
}
