//! Kernels that read each element's neighbours.

use super::Inputs;
use crate::case::{Case, Expected};

pub fn stencil2d(inputs: &mut Inputs) -> Case {
    let size = inputs.size([70, 37], [2000, 2000]);
    diffusion(inputs, size, [16, 16])
}

pub fn stencil3d(inputs: &mut Inputs) -> Case {
    let size = inputs.size([37, 11, 7], [160, 160, 160]);
    diffusion(inputs, size, [32, 4, 2])
}

/// One explicit step of the heat equation, which leaves the edges of its output alone.
fn diffusion<const N: usize>(inputs: &mut Inputs, size: [usize; N], block: [usize; N]) -> Case {
    let rate = inputs.one(0.05..0.15f32);
    let field = inputs.many(size.iter().product(), 0.0..1.0f32);
    let strides: [usize; N] = std::array::from_fn(|axis| size[..axis].iter().product());
    let mut next = field.clone();
    for (i, cell) in next.iter_mut().enumerate() {
        if (0..N).all(|axis| (1..size[axis] - 1).contains(&(i / strides[axis] % size[axis]))) {
            let around: f32 = strides.iter().map(|stride| field[i - stride] + field[i + stride]).sum();
            *cell += rate * (around - (2 * N) as f32 * *cell);
        }
    }
    let case = size.into_iter().fold(Case::covering(size, block), Case::int);
    case.float(rate).input(&field).updated(&field, Expected::Close(next, 1e-6))
}

pub fn convolution(inputs: &mut Inputs) -> Case {
    let [width, height] = inputs.size([45, 21], [1000, 750]);
    let radius = 3;
    let side = 2 * radius + 1;
    let weights = inputs.many(side * side, -1.0..1.0f32);
    let image = inputs.many(width * height, 0.0..1.0f32);
    let mut out = vec![0.0; width * height];
    for (at, sum) in out.iter_mut().enumerate() {
        let (x, y) = (at % width, at / width);
        for row in y.saturating_sub(radius)..height.min(y + radius + 1) {
            for column in x.saturating_sub(radius)..width.min(x + radius + 1) {
                *sum += weights[(row + radius - y) * side + column + radius - x] * image[row * width + column];
            }
        }
    }
    let case = Case::covering([width, height], [16, 16]).int(width).int(height).int(radius);
    case.input(&weights).input(&image).output(Expected::Close(out, 1e-5))
}
