//! Seeded random programs give the same memory whether interpreted as they are, interpreted after the passes, or
//! compiled after the passes. `ANYHIP_TEST_SEEDS=FIRST..END` tries others.

mod program;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wave_cpu::{Config, Dispatch, Engine, Kernel, Tier, VectorIsa};
use wave_ir::{Function, passes, verify};

use crate::program::{Shape, WAVE_BYTES};

const WORKGROUPS: u32 = 3;
/// Enough for the most waves that a grid here has.
const MEMORY_BYTES: usize = 32 * WAVE_BYTES as usize;

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ANYHIP_TEST_SEEDS") else { return default };
    let (first, end) = text.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn engine(tier: Tier, vectors: Option<VectorIsa>) -> Engine {
    Engine::new(Config { threads: 2, tier, vectors, ..Config::default() }).unwrap()
}

fn run(
    engine: &Engine,
    function: &Function,
    shape: Shape,
    seed: u64,
    memory: &mut [u32],
) -> Vec<u32> {
    let mut rng = StdRng::seed_from_u64(seed);
    memory.fill_with(|| program::interesting_word(&mut rng));
    let kernarg =
        [memory.as_mut_ptr().expose_provenance() as u64, rng.random(), rng.random_range(0..1 << 8)]
            .map(u64::to_le_bytes);
    let [x, y, z] = shape.size;
    let dispatch = Dispatch {
        grid: [x * WORKGROUPS, y, z],
        workgroup: shape.size.map(|extent| extent as u16),
        lds_bytes: 1 << 16,
        private_bytes: program::PRIVATE_BYTES,
        kernarg: kernarg.as_flattened(),
    };
    // SAFETY: the program stays in `memory`, to which no other reference is in use.
    unsafe { engine.run(&Kernel::from_ir("random", function.clone()), &dispatch) }
        .unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    memory.to_vec()
}

fn compare_with_plain_interpretation(subject: &Engine, seeds: Range<u64>) {
    let memory = support::allocate(MEMORY_BYTES / 4);
    let judge = engine(Tier::Interpreter, None);
    for seed in seeds {
        let (plain, shape) = program::generate(seed);
        assert_eq!(verify(&plain), Ok(()), "seed {seed}");
        let optimised = passes::optimise(plain.clone());
        let expected = run(&judge, &plain, shape, seed, memory);
        let actual = run(subject, &optimised, shape, seed, memory);
        if let Some(word) =
            expected.iter().zip(&actual).position(|(expected, actual)| expected != actual)
        {
            let (expected, actual) = (expected[word], actual[word]);
            panic!(
                "{plain}\n{optimised}\nseed {seed}, {shape:?}: byte {:#x} has {actual:#x}, not {expected:#x}",
                4 * word
            );
        }
    }
}

#[test]
fn the_passes_keep_the_meaning() {
    compare_with_plain_interpretation(&engine(Tier::Interpreter, None), seeds(0..1000));
}

#[test]
fn the_jit_for_avx2_agrees_with_the_interpreter() {
    compare_with_plain_interpretation(&engine(Tier::Jit, Some(VectorIsa::Avx2)), seeds(0..100));
}

#[test]
fn the_jit_for_avx512_agrees_with_the_interpreter() {
    compare_with_plain_interpretation(&engine(Tier::Jit, Some(VectorIsa::Avx512)), seeds(100..125));
}

#[test]
fn the_text_form_reads_back() {
    for seed in seeds(0..100) {
        let text = program::generate(seed).0.to_string();
        assert_eq!(
            text.parse::<Function>().map(|function| function.to_string()),
            Ok(text),
            "seed {seed}"
        );
    }
}
