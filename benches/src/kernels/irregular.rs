//! Kernels whose addresses and trip counts depend on the data.

use super::Inputs;
use crate::case::{Case, Expected};

pub fn spmv(inputs: &mut Inputs) -> Case {
    let rows = inputs.size(700, 150_000);
    let mut row_starts = vec![0u32];
    let mut columns = Vec::new();
    for _ in 0..rows {
        let length = inputs.one(0..=32);
        let mut row = inputs.many(length, 0..rows as u32);
        row.sort_unstable();
        columns.append(&mut row);
        row_starts.push(columns.len() as u32);
    }
    let (values, x) = (inputs.many(columns.len(), -1.0..1.0f32), inputs.many(rows, -1.0..1.0f32));
    let product = |j: u32| values[j as usize] * x[columns[j as usize] as usize];
    let y = row_starts.windows(2).map(|row| (row[0]..row[1]).map(product).sum()).collect();
    let case = Case::covering([rows], [256]).int(rows).input(&row_starts).input(&columns).input(&values);
    case.input(&x).output(Expected::Close(y, 1e-5))
}

pub fn mandelbrot(inputs: &mut Inputs) -> Case {
    let [width, height] = inputs.size([60, 45], [600, 450]);
    let (left, top) = (inputs.one(-2.25..-2.15f32), inputs.one(-1.25..-1.15f32));
    let step = 3.2 / width as f32;
    let limit = 256;
    let escape_time = |at: usize| {
        let (cr, ci) = (left + (at % width) as f32 * step, top + (at / width) as f32 * step);
        let orbit = std::iter::successors(Some((0.0, 0.0)), |(r, i)| Some((r * r - i * i + cr, 2.0 * r * i + ci)));
        orbit.take(limit).take_while(|(r, i)| r * r + i * i <= 4.0).count() as u32
    };
    let counts = (0..width * height).map(escape_time).collect();
    let case = Case::covering([width, height], [16, 16]).int(width).int(height).float(left).float(top).float(step);
    // Orbits at the set's edge are chaotic, and each compiler fuses its own choice of multiplications.
    case.int(limit).output(Expected::Mostly(counts, 0.005))
}
