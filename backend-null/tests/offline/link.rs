//! Linking bitcode.

use std::fs;
use std::process::Command;

use backend_null::{LinkInput, Source};

use crate::{backend, gfx90a, kernels};

const CALLER: &str = "extern __device__ float callee(float); extern \"C\" __global__ void k(float *x) { *x = callee(*x); }";
const CALLEE: &str = "__device__ float callee(float x) { return sinf(x); }";

fn bitcode(text: &str, options: &[&str]) -> LinkInput {
    let source = Source::text("unit", text).options(["-fgpu-rdc"]).options(options);
    LinkInput::new("unit.bc", gfx90a().compile(&source).unwrap().code)
}

#[test]
fn bundles_and_archives_give_the_targets_own_bitcode() {
    let targets = ["gfx1030", "gfx90a"].map(|name| name.parse().unwrap());
    let build = backend()
        .compile_all(&Source::text("callee", CALLEE).options(["-fgpu-rdc"]), &targets, |_| {})
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("callee.bc"), build.bundle()).unwrap();
    assert!(
        Command::new("ar")
            .current_dir(&directory)
            .args(["rcS", "lib.a", "callee.bc"])
            .status()
            .unwrap()
            .success()
    );

    let caller = bitcode(CALLER, &[]);
    let archive = LinkInput::read(directory.path().join("lib.a")).unwrap();
    for callee in [LinkInput::new("bundle", build.compressed_bundle().unwrap()), archive] {
        assert_eq!(kernels(&gfx90a().link(&[caller.clone(), callee], &[]).unwrap()), ["k"]);
    }
}

#[test]
fn device_libraries_are_linked_where_the_bitcode_lacks_them() {
    let linked =
        gfx90a().link(&[bitcode(CALLER, &["-nogpulib"]), bitcode(CALLEE, &["-nogpulib"])], &[]);
    assert_eq!(kernels(&linked.unwrap()), ["k"]);
}

#[test]
fn bitcode_knows_its_target() {
    let device = backend().device("gfx906:xnack+".parse().unwrap());
    let code = device.compile(&Source::text("unit", CALLEE).options(["-fgpu-rdc"])).unwrap().code;
    assert_eq!(backend().target_of(&LinkInput::new("unit", code)), Ok(Some(device.info().target)));
}

#[test]
fn failures_say_why() {
    let caller = bitcode(CALLER, &[]);
    let link = |inputs: &[LinkInput]| {
        let error = gfx90a().link(inputs, &[]).unwrap_err();
        format!("{}{error}", error.log())
    };
    assert!(link(std::slice::from_ref(&caller)).contains("callee(float)"));
    assert!(link(&[caller.clone(), caller]).contains("multiply defined"));
    assert!(link(&[LinkInput::new("old", b"HSA BRIG\0\0")]).contains("old: the input is HSAIL"));
    assert!(link(&[LinkInput::new("cut", b"BC\xc0\xde\x35\x14\0\0")]).contains("error"));
    assert!(link(&[]).contains("no bitcode"));
}
