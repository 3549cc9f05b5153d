//! Times hiprtc in anyhip's library and in AMD's, on the same sources and the same comgr.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr;
use std::time::Instant;

use anyhip_benches::toolchain::profile_dir;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use libloading::Library;

const SOURCES: [(&str, &str); 2] = [
    ("small", include_str!("kernels/streaming.hip")),
    (
        "large",
        concat!(
            include_str!("kernels/arithmetic.hip"),
            include_str!("kernels/irregular.hip"),
            include_str!("kernels/reductions.hip"),
            include_str!("kernels/stencils.hip"),
            include_str!("kernels/tiles.hip"),
        ),
    ),
];

/// The variants of a source that the first process of a round compiles. A second compiles the first again.
const VARIANTS: [usize; 16] = [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];
/// Which of a round's times are reported.
const ROWS: [(&str, usize); 6] = [
    ("first, with an empty cache", 0),
    ("repeated in the same process", 1),
    ("repeated in a new process", 16),
    ("2nd source with the same options", 2),
    ("13th, which precompiles the header", 13),
    ("15th", 15),
];

#[derive(Parser)]
#[command(about)]
struct Options {
    /// AMD's libhiprtc, or its libamdhip64 where that has hiprtc
    amd: PathBuf,
    /// What to compile for
    #[arg(long, default_value = "gfx90a")]
    arch: String,
    /// How many times each is measured
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// Be one process of a round: the source's index, then its variants
    #[arg(long, hide = true, num_args = 2..)]
    worker: Vec<usize>,
}

/// Milliseconds from creating a program to having its code.
fn compile(library: &Library, text: &str, arch: &str) -> Result<f64> {
    type Program = *mut c_void;
    type Texts = *const *const c_char;
    let (text, option) = (CString::new(text)?, CString::new(format!("--gpu-architecture={arch}"))?);
    // SAFETY: these are hiprtc's signatures, and the buffer has the size that it asks for.
    unsafe {
        let create = library.get::<unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Texts,
            Texts,
        ) -> c_int>(b"hiprtcCreateProgram")?;
        let compile = library
            .get::<unsafe extern "C" fn(Program, c_int, Texts) -> c_int>(b"hiprtcCompileProgram")?;
        let get_size = library
            .get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(b"hiprtcGetCodeSize")?;
        let get_code =
            library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(b"hiprtcGetCode")?;
        let (start, mut program, mut size) = (Instant::now(), ptr::null_mut(), 0);
        ensure!(
            create(&mut program, text.as_ptr(), c"bench.hip".as_ptr(), 0, ptr::null(), ptr::null())
                == 0
        );
        ensure!(compile(program, 1, &option.as_ptr()) == 0 && get_size(program, &mut size) == 0);
        let mut code = vec![0; size];
        ensure!(get_code(program, code.as_mut_ptr()) == 0 && code.starts_with(b"\x7fELF"));
        Ok(start.elapsed().as_secs_f64() * 1e3)
    }
}

/// Prints a time for each variant. The first includes loading the library, as comgr's loading is part of it.
fn work(options: &Options, source: &str, variants: &[usize]) -> Result<()> {
    let start = Instant::now();
    // SAFETY: the library is one of the two hiprtcs, and is never unloaded.
    let library = Box::leak(Box::new(unsafe { Library::new(&options.amd) }?));
    let mut loading = start.elapsed().as_secs_f64() * 1e3;
    for variant in variants {
        let text = format!("{source}\n__device__ int variant = {variant};\n");
        println!("{}", compile(library, &text, &options.arch)? + std::mem::take(&mut loading));
    }
    Ok(())
}

fn round(options: &Options, library: &Path, source: usize) -> Result<Vec<f64>> {
    let (cache, mut times) = (tempfile::tempdir()?, Vec::new());
    for variants in [&VARIANTS[..], &VARIANTS[..1]] {
        let mut command = Command::new(std::env::current_exe()?);
        command.env("XDG_CACHE_HOME", cache.path()).env_remove("ANYHIP_CACHE_DIR").arg(library);
        command
            .args(["--arch", &options.arch, "--worker"])
            .args([source].iter().chain(variants).map(usize::to_string));
        let output = command.output()?;
        ensure!(
            output.status.success(),
            "{}: {}",
            library.display(),
            String::from_utf8_lossy(&output.stderr)
        );
        for line in String::from_utf8(output.stdout)?.lines() {
            times.push(line.parse()?);
        }
    }
    Ok(times)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [source, variants @ ..] = &options.worker[..] {
        return work(&options, SOURCES[*source].1, variants);
    }
    let name = options.amd.file_name().context("give the path of AMD's library")?;
    let libraries = [options.amd.clone(), profile_dir()?.join("deps").join(name)];
    println!(
        "| Source | Compilation | AMD, ms | anyhip, ms | AMD / anyhip |\n|---|---|--:|--:|--:|"
    );
    for (index, (source, _)) in SOURCES.iter().enumerate() {
        let mut rounds = [Vec::new(), Vec::new()];
        for turn in 0..options.rounds.max(1) {
            for side in [turn % 2, 1 - turn % 2] {
                rounds[side].push(round(&options, &libraries[side], index)?);
            }
        }
        for (row, column) in ROWS {
            let [amd, ours] = rounds.each_mut().map(|rounds| {
                rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
                rounds[rounds.len() / 2][column]
            });
            println!("| {source} | {row} | {amd:.1} | {ours:.2} | {:.2}x |", amd / ours);
        }
    }
    Ok(())
}
