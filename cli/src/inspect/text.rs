//! The report as tables, for people.

use std::io::{self, Write};

use indicatif::HumanBytes;

use super::report::{KernelReport, Report, TargetReport};

const KERNEL_HEADINGS: &str =
    "VGPRs AGPRs SGPRs    LDS Scratch Wave Occupancy Limited by     Kernel";

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let width =
        report.targets.iter().map(|target| target.target.len()).fold("Target".len(), usize::max);
    writeln!(out, "{:width$}  Code objects        Size  Runs on the CPU", "Target")?;
    for target in &report.targets {
        let size = HumanBytes(target.bytes).to_string();
        writeln!(
            out,
            "{:width$}  {:12}  {size:>10}  {}",
            target.target,
            target.code_objects,
            verdict(target)
        )?;
    }
    for target in &report.targets {
        let kernels = target.kernels.as_deref().unwrap_or_default();
        if !kernels.is_empty() || !target.errors.is_empty() {
            writeln!(out, "\n{}", target.target)?;
        }
        target.errors.iter().try_for_each(|error| writeln!(out, "error: {error}"))?;
        if !kernels.is_empty() {
            writeln!(out, "{KERNEL_HEADINGS}")?;
        }
        kernels.iter().try_for_each(|kernel| write_kernel(out, kernel, target.translated))?;
    }
    Ok(())
}

fn verdict(target: &TargetReport) -> String {
    let kernels = target.kernels.as_deref().unwrap_or_default();
    match kernels.iter().filter(|kernel| !kernel.unsupported.is_empty()).count() {
        _ if !target.translated => "no: the target is not translated".into(),
        _ if target.kernels.is_none() => "the target is translated".into(),
        _ if !target.errors.is_empty() => "see the errors".into(),
        0 => "yes".into(),
        refused => format!("{} of {} kernels", kernels.len() - refused, kernels.len()),
    }
}

fn write_kernel(out: &mut dyn Write, kernel: &KernelReport, is_translated: bool) -> io::Result<()> {
    let KernelReport { vgprs, agprs, sgprs, lds_bytes, wave_size, limited_by, .. } = kernel;
    let scratch =
        format!("{}{}", kernel.scratch_bytes, if kernel.dynamic_stack { "+" } else { "" });
    let (occupancy, name) =
        (format!("{}/{}", kernel.occupancy, kernel.max_occupancy), kernel.demangled.escape_debug());
    writeln!(
        out,
        "{vgprs:5} {agprs:5} {sgprs:5} {lds_bytes:6} {scratch:>7} {wave_size:4} {occupancy:>9} {limited_by:14} {name}"
    )?;

    let arguments = kernel.arguments.iter().map(|argument| {
        let name = argument
            .name
            .as_ref()
            .map(|name| format!("{}: ", name.escape_debug()))
            .unwrap_or_default();
        format!("{name}{}[{}] at {}", argument.kind, argument.size, argument.offset)
    });
    if !kernel.arguments.is_empty() {
        writeln!(out, "      arguments: {}", arguments.collect::<Vec<_>>().join(", "))?;
    }
    if kernel.sgpr_spills != 0 || kernel.vgpr_spills != 0 {
        writeln!(out, "      spills: {} VGPRs, {} SGPRs", kernel.vgpr_spills, kernel.sgpr_spills)?;
    }
    for unsupported in kernel.unsupported.iter().filter(|_| is_translated) {
        let places = match &*unsupported.offsets {
            [] => String::new(),
            [only] => format!(" at {only:#x}"),
            [first, rest @ ..] => format!(" at {first:#x} and {} more", rest.len()),
        };
        writeln!(
            out,
            "      cannot run: {}{places}",
            unsupported.opcode.as_ref().unwrap_or(&unsupported.reason)
        )?;
    }
    if let Some(lines) = &kernel.disassembly {
        writeln!(out)?;
        lines.iter().try_for_each(|(offset, text)| writeln!(out, "{offset:8x}: {text}"))?;
    }
    match &kernel.ir {
        Some(ir) => writeln!(out, "\n{ir}"),
        None if kernel.disassembly.is_some() => writeln!(out),
        None => Ok(()),
    }
}
