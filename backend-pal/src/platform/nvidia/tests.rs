//! Seeded random programs give the same memory on the GPU as in the CPU's interpreter.
//! `ANYHIP_TEST_SEEDS=FIRST..END` tries others.

#[path = "../../../../wave/cpu/tests/random/program.rs"]
mod program;

use wave_ir::{Alu, passes};

use self::program::{Rules, Trial};
use super::*;
use crate::CpuConfig;
use crate::platform::{AnyPlatform, Cpu};

/// The memory that the trial leaves.
fn run(platform: &AnyPlatform, kernel: &Executable, trial: &Trial) -> Vec<u32> {
    let (mut words, mut pending) = (trial.memory(), Pending::default());
    let extent = Extent::linear(size_of_val(&words[..]));
    let host = Region::linear(words.as_mut_ptr().expose_provenance() as u64, Residence::Pageable);
    let device = Region::linear(
        platform.allocate(MemoryKind::Device, extent.width).unwrap(),
        Residence::Device,
    );
    let kernarg = trial.kernarg(device.address);
    let dispatch = Dispatch {
        grid: trial.grid(),
        workgroup: trial.size.map(|extent| extent as u16),
        lds_bytes: program::LDS_BYTES,
        private_bytes: program::PRIVATE_BYTES,
        kernarg: &kernarg,
    };
    // SAFETY: both ends have that extent, and the program stays inside it.
    unsafe {
        platform.copy(&mut pending, device, host, extent).unwrap();
        platform.dispatch(&mut pending, kernel, &dispatch, Needs::default()).unwrap();
        platform.copy(&mut pending, host, device, extent).unwrap();
        platform.free(device.address);
    }
    words
}

#[test]
#[ignore = "it needs an NVIDIA GPU"]
fn random_programs_agree_with_the_interpreter() {
    let gpu = Nvidia::new().unwrap().into();
    let cpu = Cpu::new(CpuConfig { tier: crate::Tier::Interpreter, ..CpuConfig::default() })
        .unwrap()
        .into();
    let differs = |&seed: &u64| {
        let (plain, trial) = program::generate(seed, Rules { lanes_take_turns: false });
        // The GPU's approximations are as good, but not the same.
        let exact = passes::expand_where(plain.clone(), |op| {
            matches!(op, Alu::Rcp | Alu::Rsq | Alu::SqrtApprox)
        });
        let subject = Executable::Nvidia(Arc::new(Kernel::from_ir(
            &format!("seed {seed}"),
            passes::optimise(exact),
        )));
        let judge = Executable::Cpu(wave_cpu::Kernel::from_ir("random", plain));
        run(&gpu, &subject, &trial) != run(&cpu, &judge, &trial)
    };
    assert_eq!(
        program::seeds(0..300).filter(differs).collect::<Vec<_>>(),
        [],
        "these seeds differ"
    );
}
