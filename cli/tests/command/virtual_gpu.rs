//! `anyhip virtual-gpu`, and how the ROCr backend is chosen.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

use crate::{ANYHIP, anyhip, clean, stdout};

fn on_virtual_gpu(options: &[&str], program: &[&str]) -> Command {
    let mut command = clean(ANYHIP);
    command.arg("virtual-gpu").args(options).arg("--").args(program);
    command
}

/// What `anyhip info` reports on two gfx90a, with what it says on standard error.
fn info(variables: &[(&str, &str)], options: &[&str]) -> (Value, String) {
    let mut command = on_virtual_gpu(&["--devices=2"], &[ANYHIP, "info", "--json"]);
    let Output { stdout, stderr, .. } =
        command.args(options).envs(variables.iter().copied()).output().unwrap();
    (serde_json::from_slice(&stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn rocminfo_lists_each_gpu() {
    let report = stdout(&mut on_virtual_gpu(&["--arch=gfx1031", "--devices=3"], &["rocminfo"]));
    assert_eq!(report.matches("anyhip virtual GPU").count(), 3, "{report}");
    assert_eq!(report.matches("amdgcn-amd-amdhsa--gfx1031").count(), 3, "{report}");
}

#[test]
fn clang_finds_the_native_target() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("empty.hip"), "").unwrap();
    let clang = [
        "clang-22",
        "--offload-arch=native",
        "-nogpuinc",
        "-nogpulib",
        "--offload-device-only",
        "-S",
        "empty.hip",
        "-o-",
    ];
    let assembly = stdout(on_virtual_gpu(&["--arch=gfx1034"], &clang).current_dir(&directory));
    assert!(assembly.contains("amdgcn-amd-amdhsa--gfx1034"), "{assembly}");
}

#[test]
fn gpus_that_cannot_be_are_refused() {
    for (option, cause) in [("--arch=gfx803", "choose from"), ("--devices=9", "from 1 to 8")] {
        let output = anyhip(&["virtual-gpu", option, "--", "echo", "started"]);
        assert_eq!((output.status.code(), &*output.stdout), (Some(125), &[][..]));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn auto_takes_a_gpu_that_suits() {
    let (report, said) = info(&[], &[]);
    assert_eq!((report["backend"].as_str(), &*said), (Some("roc"), ""));
    assert_eq!(report["devices"][1]["target"], "gfx90a:sramecc+:xnack-");

    for (option, why) in
        [("--arch=gfx1030", "code for gfx1030 does not run on"), ("--devices=3", "3 devices")]
    {
        let (report, said) = info(&[], &[option]);
        assert_eq!(report["backend"], "pal-cpu");
        assert!(said.contains(why), "{said}");
        assert!(info(&[], &[option, "--backend=roc"]).0["error"].as_str().unwrap().contains(why));
    }
}

#[test]
fn auto_moves_on_from_a_missing_rocr_or_gpu() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("libhsa-runtime64.so.1"), "").unwrap();
    let mut cases = vec![(("ROCR_VISIBLE_DEVICES", "-1"), "ROCr finds no GPU")];
    // An installation of AMD's own would be found in its place.
    if !fs::exists("/opt/rocm/lib/libhsa-runtime64.so.1").unwrap() {
        cases.push((
            ("LD_LIBRARY_PATH", directory.path().to_str().unwrap()),
            "ROCr cannot be loaded",
        ));
    }
    for (variable, why) in cases {
        let (report, _) = info(&[variable], &[]);
        assert_eq!(report["backend"], "pal-cpu");
        let reason = report["backends"][0]["reason"].as_str().unwrap();
        assert!(reason.contains(why), "{reason}");

        let mut command = on_virtual_gpu(&[], &[ANYHIP, "run", "--backend=roc", "--", "true"]);
        let output = command.envs([variable]).output().unwrap();
        assert_eq!(output.status.code(), Some(125));
        assert!(String::from_utf8_lossy(&output.stderr).contains(reason), "{output:?}");
    }
}
