//! Kernels bound by arithmetic.

use std::f64::consts::TAU;

use super::Inputs;
use crate::case::{Case, Expected};

pub fn black_scholes(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1000, 1_000_000);
    let (rate, volatility) = (inputs.one(0.01..0.05f32), inputs.one(0.2..0.4f32));
    let spots = inputs.many(n, 5.0..30.0f32);
    let strikes = inputs.many(n, 1.0..100.0f32);
    let years = inputs.many(n, 0.25..10.0f32);
    let prices = |i: usize| {
        let [spot, strike, t, rate, volatility] = [spots[i], strikes[i], years[i], rate, volatility].map(f64::from);
        let spread = volatility * t.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * t) / spread;
        let discounted = strike * (-rate * t).exp();
        let call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
        (call as f32, (call + discounted - spot) as f32)
    };
    let (calls, puts) = (0..n).map(prices).unzip();
    let case = Case::covering([n], [256]).int(n).float(rate).float(volatility);
    let case = case.input(&spots).input(&strikes).input(&years);
    case.output(Expected::Close(calls, 1e-4)).output(Expected::Close(puts, 1e-4))
}

fn normal_cdf(d: f64) -> f64 {
    let k = 1.0 / (1.0 + 0.2316419 * d.abs());
    let coefficients = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];
    let series = coefficients.iter().fold(0.0, |sum, coefficient| (sum + coefficient) * k);
    let tail = (-0.5 * d * d).exp() / TAU.sqrt() * series;
    if d > 0.0 { 1.0 - tail } else { tail }
}

pub fn murmur(inputs: &mut Inputs) -> Case {
    let n = inputs.size(1000, 1_000_000);
    let rounds = 16;
    let keys = inputs.any::<u32>(2 * n);
    let hashes = keys.chunks(2).map(|key| (0..rounds).fold(0, |seed, _| murmur3(key, seed))).collect();
    Case::covering([n], [256]).int(n).int(rounds).input(&keys).output(Expected::Exact(hashes))
}

fn murmur3(words: &[u32], seed: u32) -> u32 {
    let mut hash = seed;
    for word in words {
        hash ^= word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= size_of_val(words) as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
