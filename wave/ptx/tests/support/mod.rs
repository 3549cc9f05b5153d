//! What the tests share.

use std::process::Command;
use std::{env, fs};

use wave_ptx::{Kernel, Variant};

pub fn variant(kernel: &Kernel, workgroup: [u32; 3], kernarg: &[u8]) -> Variant {
    Variant {
        workgroup,
        kernarg_bytes: kernarg.len() as u32,
        private_bytes: 64,
        lds_bytes: 4096,
        alignments: kernel.alignments(kernarg),
        ..Variant::default()
    }
}

/// Has NVIDIA's assembler compile `text`, and gives its complaints if it has any.
pub fn assemble(text: &str) -> Result<(), String> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("kernel.ptx"), text).unwrap();
    let mut ptxas = Command::new(env::var_os("PTXAS").unwrap_or("ptxas".into()));
    let output = ptxas.current_dir(&dir).args(["-O1", "-arch=sm_90", "kernel.ptx"]).output();
    let output = output.expect("ptxas is on PATH or in PTXAS; scripts/test sees to that");
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}
