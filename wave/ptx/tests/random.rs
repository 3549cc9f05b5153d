//! What can be checked of seeded random programs with no GPU. `ANYHIP_TEST_SEEDS=FIRST..END` tries others.

#[expect(dead_code, reason = "nothing here runs the programs")]
#[path = "../../cpu/tests/random/program.rs"]
mod program;
mod support;

use wave_ir::{passes, verify};
use wave_ptx::Kernel;

use crate::program::{Rules, seeds};

#[test]
fn ptxas_takes_them() {
    for seed in seeds(0..40) {
        let (plain, trial) = program::generate(seed, Rules { lanes_take_turns: false });
        let kernel = Kernel::new(passes::optimise(plain));
        assert_eq!(verify(kernel.function()), Ok(()), "seed {seed}");
        // Half of them may count on no alignment.
        let variant = support::variant(&kernel, trial.size, &trial.kernarg(seed % 2));
        support::assemble(&kernel.module(&variant).text)
            .unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}
