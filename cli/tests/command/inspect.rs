//! `anyhip inspect`.

use std::fs;
use std::path::{Path, PathBuf};

use amd_common::isa::{Processor, TargetId};
use rand::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{ANYHIP, anyhip, clean, stdout};

pub fn json(file: &Path, options: &[&str]) -> Value {
    serde_json::from_str(&text(file, &[options, &["--json"]].concat())).unwrap()
}

fn text(file: &Path, options: &[&str]) -> String {
    stdout(clean(ANYHIP).arg("inspect").arg(file).args(options))
}

/// Has a recent clang build device code that needs no header, and gives the file with clang's remarks.
fn clang(directory: &TempDir, source: &str, options: &[&str]) -> (PathBuf, String) {
    let (input, output) = (directory.path().join("input.hip"), directory.path().join("output"));
    fs::write(&input, format!("#define __global__ __attribute__((global))\n{source}")).unwrap();
    let mut clang = clean("clang-22");
    clang.args(["-O1", "-w", "-nogpuinc", "-nogpulib", "--cuda-device-only"]).args(options);
    let run = clang.arg(input).arg("-o").arg(&output).output().expect("this test needs clang-22");
    let remarks = String::from_utf8(run.stderr).unwrap();
    assert!(run.status.success(), "{remarks}");
    (output, remarks)
}

/// Kernels that need seeded random amounts of each resource.
fn demanding_kernels(has_agprs: bool) -> String {
    let mut rng = StdRng::seed_from_u64(1);
    let mut kernel = |index: usize| {
        let bound = [32, 64, 96, 128, 192, 256, 320, 512, 768, 1024].choose(&mut rng).unwrap();
        let most_vgprs = if *bound <= 256 { 250 } else { 60 };
        let (vgpr, sgpr) =
            (rng.random_range(0..most_vgprs) >> rng.random_range(0..3), rng.random_range(10..80));
        let (lds, scratch) =
            (rng.random_range(128..=16384) >> rng.random_range(0..8), rng.random_range(1..100));
        let agpr = if has_agprs && index.is_multiple_of(5) { ", \"a9\"" } else { "" };
        let (vgpr, sgpr) =
            (vgpr.max(7), if index.is_multiple_of(7) && *bound <= 256 { 93 } else { sgpr });
        let waves = if index.is_multiple_of(11) && *bound <= 256 {
            ", amdgpu_waves_per_eu(1, 3)"
        } else {
            ""
        };
        let uses = [
            format!("__attribute__((shared)) volatile int lds[{lds}]; lds[i] = 1;"),
            format!("volatile int scratch[{scratch}]; scratch[i] = 1;"),
            String::new(),
        ];
        format!(
            "extern \"C\" __global__ __attribute__((amdgpu_flat_work_group_size(1, {bound}){waves})) void k{index}(int i) {{\
             asm volatile(\"\" ::: \"v{vgpr}\", \"s{sgpr}\"{agpr}); {} }}\n",
            uses[[0, 0, 1, 2][index % 4]]
        )
    };
    (0..60).map(&mut kernel).collect()
}

#[test]
fn resources_and_occupancy_agree_with_clang() {
    let directory = TempDir::new().unwrap();
    let known_to_clang = |target: &TargetId| !["gfx940", "gfx941"].contains(&target.processor.name);
    let plain = Processor::all()
        .iter()
        .map(TargetId::new)
        .filter(known_to_clang)
        .map(|target| (target, "-O1"));
    let others = [
        ("gfx90a:xnack+", "-O1"),
        ("gfx90a:xnack-", "-mcode-object-version=4"),
        ("gfx1030", "-mcumode"),
        ("gfx1030", "-mwavefrontsize64"),
        ("gfx1100", "-mwavefrontsize64"),
        ("gfx1201", "-mcumode"),
    ];
    for (target, option) in
        plain.chain(others.map(|(target, option)| (target.parse().unwrap(), option)))
    {
        let source = demanding_kernels(
            target.processor.unified_register_file || target.processor.name == "gfx908",
        );
        let (file, remarks) = clang(
            &directory,
            &source,
            &[&format!("--offload-arch={target}"), option, "-Rpass-analysis=kernel-resource-usage"],
        );
        let report = json(&file, &[]);
        let (kernels, remarks) = (
            report["targets"][0]["kernels"].as_array().unwrap(),
            remarks.split("Function Name: ").skip(1),
        );
        assert_eq!((kernels.len(), remarks.clone().count()), (60, 60));
        for (kernel, remark) in kernels.iter().zip(remarks) {
            for (key, label) in [
                ("sgprs", "TotalSGPRs"),
                ("vgprs", " VGPRs"),
                ("agprs", "AGPRs"),
                ("scratch_bytes", "ScratchSize [bytes/lane]"),
                ("lds_bytes", "LDS Size [bytes/block]"),
                ("occupancy", "Occupancy [waves/SIMD]"),
            ] {
                let figure = remark
                    .split_once(&format!("{label}: "))
                    .and_then(|(_, rest)| rest.split(' ').next());
                assert_eq!(
                    kernel[key].to_string(),
                    figure.unwrap_or("0"),
                    "{key} for {target} {option}: {kernel}"
                );
            }
        }
    }
}

const KERNELS: &str = r#"
namespace space { template <class T> __global__ void fill(T *out, T value) { *out = value; } }
template __global__ void space::fill<short>(short *, short);
extern "C" __global__ void f(int i) { __attribute__((shared)) volatile int lds[16000]; lds[i] = 1; }
extern "C" __global__ void fenced() { asm volatile("ds_gws_sema_br v0 gds\n ds_gws_init v0 gds\n ds_gws_sema_br v0 gds"); }
"#;

#[test]
fn kernels_are_described() {
    let directory = TempDir::new().unwrap();
    let (file, _) = clang(
        &directory,
        KERNELS,
        &["--offload-arch=gfx90a", "--offload-arch=gfx803", "--offload-compress"],
    );
    let report = json(&file, &["--arch=gfx90a:xnack-"]);
    assert_eq!(
        (&report["compressed"], report["targets"].as_array().unwrap().len()),
        (&json!(true), 1)
    );
    let kernels = report["targets"][0]["kernels"].as_array().unwrap();
    let kernel = |name| kernels.iter().find(|kernel| kernel["demangled"] == name).unwrap();

    let fill = kernel("void space::fill<short>(short*, short)");
    assert_eq!(
        fill["arguments"][1],
        json!({ "name": null, "kind": "by_value", "offset": 8, "size": 2 })
    );
    assert_eq!((&fill["limited_by"], &fill["unsupported"]), (&json!("waves"), &json!([])));
    assert_eq!((&kernel("f")["limited_by"], &kernel("f")["occupancy"]), (&json!("LDS"), &json!(4)));
    let unsupported = kernel("fenced")["unsupported"].as_array().unwrap().iter();
    let opcodes: Vec<_> = unsupported
        .map(|gap| (gap["opcode"].as_str().unwrap(), gap["offsets"].as_array().unwrap().len()))
        .collect();
    assert_eq!(opcodes, [("ds_gws_sema_br", 2), ("ds_gws_init", 1)]);

    let table = text(&file, &[]);
    assert!(
        table.contains("2 of 3 kernels") && table.contains("cannot run: ds_gws_sema_br at 0x"),
        "{table}"
    );
    assert!(json(&file, &["--summary"])["targets"][1]["kernels"].is_null());

    // A whole name wins over the names that it is part of. gfx803 takes comgr's disassembler.
    let listing = text(&file, &["--kernel=f", "--disassemble"]);
    assert_eq!(
        ["s_lshl_b32", "s_endpgm"].map(|opcode| listing.matches(opcode).count()),
        [2, 2],
        "{listing}"
    );
    let ir = json(&file, &["--kernel=fill", "--arch=gfx90a", "--ir"]);
    assert!(ir["targets"][0]["kernels"][0]["ir"].as_str().unwrap().contains("store"));
}

#[test]
fn a_shared_library_has_a_bundle_for_each_unit() {
    let directory = TempDir::new().unwrap();
    for name in ["a", "b"] {
        fs::write(
            directory.path().join(format!("{name}.hip")),
            format!("#include <hip/hip_runtime.h>\n__global__ void {name}() {{}}"),
        )
        .unwrap();
    }
    stdout(
        clean("hipcc")
            .current_dir(&directory)
            .args("--offload-arch=gfx1030 -shared -fPIC a.hip b.hip -o lib.so".split(' ')),
    );
    let report = json(&directory.path().join("lib.so"), &[]);
    assert_eq!(
        (&report["bundles"], &report["targets"][0]["kernels"][1]["demangled"]),
        (&json!(2), &json!("b()"))
    );
}

#[test]
fn other_files_are_refused_by_name() {
    let directory = TempDir::new().unwrap();
    let (whole, _) =
        clang(&directory, KERNELS, &["--offload-arch=gfx90a", "--no-gpu-bundle-output"]);
    let code = fs::read(&whole).unwrap();
    let hsail_container = [&code[..18], &[0x5b, 0xaf], &code[20..]].concat();
    let file = directory.path().join("file");
    for (contents, cause) in [
        (&b"HSA BRIG\x01\0\0\0"[..], "HSAIL"),
        (&hsail_container, "HSAIL"),
        (&code[..code.len() / 2], "truncated"),
        (b"plain text", "neither an AMD GPU code object nor an offload bundle"),
        (&fs::read("/bin/sh").unwrap(), "no HIP device code"),
    ] {
        fs::write(&file, contents).unwrap();
        let output = anyhip(&["inspect", file.to_str().unwrap()]);
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(
        anyhip(&["inspect", whole.to_str().unwrap(), "--kernel=absent"]).status.code(),
        Some(1)
    );
}
