//! Compares the disassembler with `llvm-objdump-22` on every instruction in some programs, libraries,
//! bundles or code objects, and prints the counts. Exits with 1 if anything differs.
//! An instruction whose bytes have been met before is not compared again.
//!
//! `cargo run -p wave-decode --example compare -- [--isa NAME]... FILE...`

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use amd_common::code_object::{CodeError, CodeObject, FatBinary};
use object::{Object, ObjectSection};
use rustc_hash::FxHashSet;
use wave_decode::{Generation, Isa, WaveSize, decode};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: compare [--isa NAME]... FILE...";
const DIFFERENCES_SHOWN: u64 = 20;

#[derive(Default)]
struct Counts {
    code_objects: u64,
    equal: u64,
    /// Words that neither we nor LLVM take for an instruction.
    data: u64,
    different: u64,
    repeated: u64,
    seen: FxHashSet<u128>,
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("compare: {error}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode> {
    let (isas, paths) = arguments()?;
    let mut counts = BTreeMap::new();
    for path in paths {
        compare_file(&path, &isas, &mut counts)
            .map_err(|error| format!("{}: {error}", path.display()))?;
    }
    if counts.is_empty() {
        return Err("these files hold no code for the chosen instruction sets".into());
    }
    for (isa, Counts { code_objects, equal, data, different, repeated, .. }) in &counts {
        println!(
            "{isa}: {code_objects} code objects, {equal} instructions equal, {different} different, {repeated} repeats of those, {data} data words"
        );
    }
    Ok(u8::from(counts.values().any(|counts| counts.different != 0)).into())
}

fn arguments() -> Result<(Vec<Isa>, Vec<PathBuf>)> {
    let (mut isas, mut paths) = (Vec::new(), Vec::new());
    let mut arguments = std::env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        if argument == "--isa" {
            let name = arguments.next().ok_or(USAGE)?;
            let isa = name.to_str().and_then(Isa::from_name);
            isas.push(isa.ok_or_else(|| format!("unknown instruction set {}", name.display()))?);
        } else {
            paths.push(argument.into());
        }
    }
    if paths.is_empty() {
        return Err(USAGE.into());
    }
    Ok((if isas.is_empty() { Isa::ALL.into() } else { isas }, paths))
}

fn compare_file(path: &Path, isas: &[Isa], counts: &mut BTreeMap<&str, Counts>) -> Result<()> {
    let binaries = match FatBinary::find_all(std::fs::read(path)?) {
        Err(error @ CodeError::NoDeviceCode) => {
            eprintln!("skipping {}: {error}", path.display());
            return Ok(());
        }
        binaries => binaries?,
    };
    for binary in binaries {
        for entry in binary.entries() {
            let isa = entry.target.and_then(|target| {
                Isa::of_version(
                    target.processor.version.major,
                    target.processor.version.minor,
                    target.processor.version.step,
                )
            });
            if let Some(isa) = isa.filter(|isa| isas.contains(isa)) {
                compare_code(&binary.extract(entry)?, isa, counts.entry(isa.name()).or_default())?;
            }
        }
    }
    Ok(())
}

/// The code object with zeroes, which `llvm-objdump` skips, for the instructions that have been seen.
fn without_repeats(
    code: &CodeObject,
    isa: Isa,
    wave_size: WaveSize,
    counts: &mut Counts,
) -> Result<Vec<u8>> {
    let text = object::File::parse(&code.bytes()[..])?
        .section_by_name(".text")
        .and_then(|section| section.file_range());
    let (mut bytes, (start, size)) = (code.bytes().to_vec(), text.unwrap_or_default());
    let mut rest = &mut bytes[start as usize..][..size as usize];
    while rest.len() >= 4 {
        let size = decode(isa, wave_size, rest).map_or(0, |inst| usize::from(inst.size));
        let inst = rest.split_off_mut(..size.max(4)).expect("the decoder has read so many");
        if (4..=16).contains(&size)
            && !counts
                .seen
                .insert(inst.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
        {
            inst.fill(0);
            counts.repeated += 1;
        }
    }
    Ok(bytes)
}

fn compare_code(code: &CodeObject, isa: Isa, counts: &mut Counts) -> Result<()> {
    // Like llvm-objdump, this goes by the processor and not by each kernel's descriptor.
    let wave_size =
        if code.target().processor.wave_size == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&without_repeats(code, isa, wave_size, counts)?)?;
    let mut objdump = Command::new("llvm-objdump-22")
        .arg("--disassemble")
        // Without this, LLVM does not show which half of a register gfx12 means.
        .args((isa.generation() == Generation::Gfx12).then_some("--mattr=+real-true16"))
        .arg(file.path())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| {
            format!("cannot run llvm-objdump-22 ({error}): install the package llvm-22")
        })?;

    counts.code_objects += 1;
    for line in BufReader::new(objdump.stdout.take().expect("stdout is piped")).lines() {
        let line = line?;
        let Some((theirs, bytes)) = parse_line(&line) else { continue };
        match decode(isa, wave_size, &bytes) {
            _ if bytes == [0; 4] => {}
            Err(_) if theirs.starts_with('.') => counts.data += 1,
            Ok(inst)
                if usize::from(inst.size) == bytes.len()
                    && theirs.strip_prefix(&inst.to_string()).is_some_and(|rest| {
                        rest.is_empty() || (inst.body.is_printed_by_name() && rest.starts_with(' '))
                    }) =>
            {
                counts.equal += 1;
            }
            // Hand-written code keeps its labels, which LLVM prints in place of a branch's offset.
            Ok(inst)
                if bytes.len() == 4
                    && inst.opcode.name().contains("branch")
                    && is_branch_to_label(theirs, inst.opcode.name()) =>
            {
                counts.equal += 1;
            }
            ours => {
                counts.different += 1;
                if counts.different <= DIFFERENCES_SHOWN {
                    let ours = ours.map_or_else(|error| error.to_string(), |inst| inst.to_string());
                    println!("{}\n  LLVM: {}\n  ours: {ours}", isa.name(), line.trim());
                }
            }
        }
    }
    match objdump.wait()? {
        status if status.success() => Ok(()),
        status => Err(format!("llvm-objdump-22 failed with {status}").into()),
    }
}

/// The text and bytes in a line such as `s_branch 3  // 000000001000: BF820003 <kernel+0x10>`.
fn parse_line(line: &str) -> Option<(&str, Vec<u8>)> {
    let (text, comment) = line.strip_prefix('\t')?.split_once("//")?;
    let words =
        comment.split_whitespace().skip(1).map_while(|word| u32::from_str_radix(word, 16).ok());
    Some((text.trim(), words.flat_map(u32::to_le_bytes).collect()))
}

fn is_branch_to_label(text: &str, mnemonic: &str) -> bool {
    text.split_once(' ')
        .is_some_and(|(name, target)| name == mnemonic && target.starts_with(char::is_alphabetic))
}
