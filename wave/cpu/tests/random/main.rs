//! Seeded random programs give the same memory whether interpreted as they are, interpreted after the passes, or
//! compiled after the passes. `ANYHIP_TEST_SEEDS=FIRST..END` tries others.

mod program;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;

use wave_cpu::{Config, Dispatch, Engine, Kernel, Tier, VectorIsa};
use wave_ir::{Function, passes, verify};

use crate::program::{Rules, Trial, seeds};

const RULES: Rules = Rules { lanes_take_turns: true };

fn engine(tier: Tier, vectors: Option<VectorIsa>) -> Engine {
    Engine::new(Config { threads: 2, tier, vectors, ..Config::default() }).unwrap()
}

fn run(engine: &Engine, function: &Function, trial: Trial, memory: &mut [u32]) -> Vec<u32> {
    memory.copy_from_slice(&trial.memory());
    let dispatch = Dispatch {
        grid: trial.grid(),
        workgroup: trial.size.map(|extent| extent as u16),
        lds_bytes: program::LDS_BYTES,
        private_bytes: program::PRIVATE_BYTES,
        kernarg: &trial.kernarg(memory.as_mut_ptr().expose_provenance() as u64),
    };
    // SAFETY: the program stays in `memory`, to which no other reference is in use.
    unsafe { engine.run(&Kernel::from_ir("random", function.clone()), &dispatch) }
        .unwrap_or_else(|fault| panic!("{trial:?}: {fault}"));
    memory.to_vec()
}

fn compare_with_plain_interpretation(subject: &Engine, seeds: Range<u64>) {
    let memory = support::allocate(program::MEMORY_WORDS);
    let judge = engine(Tier::Interpreter, None);
    for seed in seeds {
        let (plain, trial) = program::generate(seed, RULES);
        assert_eq!(verify(&plain), Ok(()), "seed {seed}");
        let optimised = passes::optimise(plain.clone());
        let expected = run(&judge, &plain, trial, memory);
        let actual = run(subject, &optimised, trial, memory);
        if let Some(word) =
            expected.iter().zip(&actual).position(|(expected, actual)| expected != actual)
        {
            let (expected, actual) = (expected[word], actual[word]);
            panic!(
                "{plain}\n{optimised}\n{trial:?}: byte {:#x} has {actual:#x}, not {expected:#x}",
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
        let text = program::generate(seed, RULES).0.to_string();
        assert_eq!(
            text.parse::<Function>().map(|function| function.to_string()),
            Ok(text),
            "seed {seed}"
        );
    }
}
