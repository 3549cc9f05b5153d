//! Every kernel of the set gives the right results on anyhip, for each target and tier.

use std::process::Command;

use anyhip_benches::kernels::KERNELS;
use anyhip_benches::toolchain::TARGETS;

fn verify_on(tier: &str) {
    let output = Command::new(env!("CARGO_BIN_EXE_anyhip-bench"))
        .args(["--verify", "--contenders", "anyhip"])
        .env("ANYHIP_TIER", tier)
        .env_remove("ANYHIP_CACHE_DIR")
        .output()
        .unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{stdout}{stderr}");
    for kernel in KERNELS {
        for target in TARGETS {
            let line = format!("{} on anyhip-{target}: ok", kernel.name);
            assert!(stdout.lines().any(|printed| printed == line), "no {line:?} in:\n{stdout}");
        }
    }
}

#[test]
fn interpreter() {
    verify_on("interpreter");
}

#[test]
fn jit() {
    verify_on("jit");
}
