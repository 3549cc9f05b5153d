//! The behaviour suite: HIP programs, built by `hipcc` and run through the C ABI by `anyhip run`.
//!
//! Each case runs in a process of its own, once for each target and tier, and is named
//! `program::case::target::tier`. `ANYHIP_BACKEND` picks the backend and `HIPCC` the compiler.

mod case;
mod compiler;
mod expected;
mod rust_api;

use std::process::{Command, ExitCode};
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use crate::case::Case;
use crate::compiler::Program;

const ANYHIP: &str = env!("CARGO_BIN_EXE_anyhip");
const TIERS: [&str; 2] = ["interpreter", "jit"];
const TARGETS: &[&str] = &["gfx90a", "gfx1030"];

/// Only loaded by other programs' cases, which find it through the variable `MODULE`.
static MODULE: Program = Program::new("module", "module.hip", TARGETS, &["-O2", "--genco"]);

static PROGRAMS: [Program; 8] = [
    Program::new("runtime", "runtime.hip", TARGETS, &["-O2"]),
    Program::new("per_thread", "per_thread.hip", TARGETS, &["-O2"]),
    Program::new("offline", "offline.hip", TARGETS, &["-O2"]),
    Program::new("foreign", "foreign.hip", &["gfx803"], &["-O2"]),
    Program::new("kernels", "kernels.hip", TARGETS, &["-O3"]),
    Program::new("arithmetic", "arithmetic.hip", TARGETS, &["-O3", "-ffp-contract=off"]),
    Program::new("calls", "calls.hip", TARGETS, &["-O3"]),
    Program::new("calls_O0", "calls.hip", TARGETS, &["-O0"]),
];

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for program in &PROGRAMS {
        for case in Case::all_in(&program.source()).into_iter().map(Arc::new) {
            for (target, tier) in TARGETS.iter().flat_map(|target| TIERS.map(|tier| (target, tier)))
            {
                let name = format!("{}::{}::{target}::{tier}", program.name, case.name);
                let case = case.clone();
                trials.push(Trial::test(name.clone(), move || {
                    let outcome = case.run(command(program, &case, target, tier)?);
                    Ok(expected::judge(&name, outcome)?)
                }));
            }
        }
    }
    for (name, test) in rust_api::TESTS {
        trials.push(Trial::test(format!("rust_api::{name}"), move || test(&MODULE.binary()?)));
    }
    let names: Vec<_> = trials.iter().map(|trial| trial.name().to_owned()).collect();
    trials.push(Trial::test("expected_failures_exist", move || Ok(expected::check_list(&names)?)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn command(program: &Program, case: &Case, target: &str, tier: &str) -> Result<Command, String> {
    // Nothing is cached between runs, so that each one tests today's translator.
    let no_cache = "/dev/null/cache";
    let mut command = Command::new(ANYHIP);
    command.args(["run", "--arch", target, "--tier", tier, "--devices=", "--on-fault="]);
    command.args(["--backend", &expected::backend(), "--cache-dir", no_cache]).args(&case.options);
    command.arg("--").arg(program.binary()?).arg(&case.name).env("MODULE", MODULE.binary()?);
    Ok(command)
}
