//! The behaviour suite: HIP programs, built by `hipcc` and run through the C ABI by `anyhip run`.
//!
//! Each case runs in a process of its own, once for each target and [subject](Subject), and is named
//! `program::case::target::subject`. `SUBJECTS` picks the subjects, `TARGETS` the targets and `HIPCC` the compiler.

mod case;
mod compiler;
mod expected;
mod rust_api;
mod subject;

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use crate::case::Case;
use crate::compiler::Program;
use crate::subject::Subject;

const ANYHIP: &str = env!("CARGO_BIN_EXE_anyhip");

/// Only loaded by other programs' cases, which find it through the variable `MODULE`.
static MODULE: Program = Program::new("module", "module.hip", &["-O2", "--genco"]);

static PROGRAMS: [Program; 18] = [
    Program::new("runtime", "runtime.hip", &["-O2"]),
    Program::new("per_thread", "per_thread.hip", &["-O2", "-fgpu-default-stream=per-thread"]),
    Program::new("images", "images.hip", &["-O2"]),
    Program::new("cooperation", "cooperation.hip", &["-O2"]),
    Program::new("linked", "linked.hip", &["-O2", "programs/linked_other.hip"]),
    Program::new("linked_rdc", "linked.hip", &["-O2", "programs/linked_other.hip", "-fgpu-rdc"]),
    Program::new(
        "old",
        "old.hip",
        &["-O2", "-fno-hip-new-launch-api", "--offload-arch=gfx900", "--offload-arch=gfx906"],
    )
    .before_5_7(&["hipcc", "-mcode-object-version=2"]),
    Program::new("buffered", "buffered.hip", &["-O2", "-mprintf-kind=buffered"]).before_5_7(&[
        "clang++-22",
        "-nogpulib",
        "-D__AMDGCN_WAVEFRONT_SIZE=32",
        "-DNO_DEVICE_LIBRARY",
        "-mcode-object-version=5",
        "-lamdhip64",
    ]),
    Program::new("latest", "latest.hip", &["-O2", "-Lbuilt", "-lanyhip_so7"]),
    Program::new("offline", "offline.hip", &["-O2"]),
    Program::new("foreign", "foreign.hip", &["-O2", "--offload-arch=gfx803"]),
    Program::new(
        "neighbour",
        "neighbour.hip",
        &["-O2", "--offload-arch=gfx906", "--offload-arch=gfx1012"],
    ),
    Program::new("hsa", "hsa.hip", &["-O1", "-lhsa-runtime64"]),
    Program::new("heap", "heap.hip", &["-O2"]),
    Program::new("kernels", "kernels.hip", &["-O3"]),
    Program::new("arithmetic", "arithmetic.hip", &["-O3", "-ffp-contract=off"]),
    Program::new("calls", "calls.hip", &["-O3"]),
    Program::new("calls_O0", "calls.hip", &["-O0"]),
];

fn main() -> ExitCode {
    let (mut trials, mut names) = (Vec::new(), Vec::new());
    for program in &PROGRAMS {
        for case in Case::all_in(&program.source()).into_iter().map(Arc::new) {
            for &subject in subject::CHOSEN.iter().filter(|subject| subject.takes(&case)) {
                for target in subject::TARGETS.iter() {
                    let (name, case) = (
                        format!("{}::{}::{target}::{subject}", program.name, case.name),
                        case.clone(),
                    );
                    trials.push(Trial::test(name.clone(), move || {
                        let mut command = subject.command(&case, target);
                        command
                            .arg(program.binary()?)
                            .arg(&case.name)
                            .env("MODULE", MODULE.binary()?);
                        Ok(expected::judge(&name, subject, case.run(command, subject))?)
                    }));
                }
            }
            names.push(format!("{}::{}", program.name, case.name));
        }
    }
    trials.push(Trial::test("expected_failures_exist", move || Ok(expected::check_list(&names)?)));
    if subject::CHOSEN.contains(&Subject::Jit) {
        for (name, test) in rust_api::TESTS {
            trials.push(Trial::test(format!("rust_api::{name}"), move || test(&MODULE.binary()?)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
