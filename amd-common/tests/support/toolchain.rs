//! Builds test inputs with real compilers. Shared with the backends' tests.

use std::fs;
use std::process::Command;

/// Runs `compiler` on HIP `source`, and returns the file that it writes.
fn compile(compiler: &str, packages: &str, source: &str, options: &[&str]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let (input, output) = (directory.path().join("input.hip"), directory.path().join("output"));
    fs::write(&input, source).unwrap();
    let run = Command::new(compiler).args(options).arg(input).arg("-o").arg(&output).output();
    let run = run.unwrap_or_else(|_| panic!("this test needs {compiler}: install {packages}"));
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    fs::read(output).unwrap()
}

/// A bare code object from a recent clang. The source can use no header and no device library.
pub fn clang(source: &str, target: &str, version: u8) -> Vec<u8> {
    let options = format!(
        "-O1 -nogpuinc -nogpulib --cuda-device-only --no-gpu-bundle-output \
         --offload-arch={target} -mcode-object-version={version}"
    );
    compile("clang-22", "clang-22 and lld-22", source, &options.split(' ').collect::<Vec<_>>())
}

/// Whatever the distribution's hipcc makes of `source`.
pub fn hipcc(source: &str, options: &[&str]) -> Vec<u8> {
    compile("hipcc", "hipcc", source, options)
}
