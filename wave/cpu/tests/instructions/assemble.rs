//! Turns cases into kernels, with LLVM's assembler and linker.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use amd_common::code_object::CodeObject;
use wave_decode::Opcode;

use crate::suite::{CELL_BYTES, Case, Suite, Target};

fn has_scratch_resource(target: Target) -> bool {
    target.generation() < 11 && !target.isa.is_cdna3_or_later()
}

/// Reads the arguments: the addresses of inputs, masks, cells and results, and the lanes of a wave and of the grid.
/// Then sets up the registers that [`crate::suite`] lists, with the wave's EXEC in `s[28:29]` and VCC in `s[30:31]`.
fn prologue(target: Target) -> String {
    let private = match has_scratch_resource(target) {
        true => "s_add_u32 s0, s0, s7; s_addc_u32 s1, s1, 0",
        // It makes the one that the others get.
        false => {
            "s_mov_b32 s0, 0; s_mov_b32 s1, 0x80000000; s_mov_b32 s2, -1; s_mov_b32 s3, 0x800000"
        }
    };
    let workgroup = if target.generation() >= 12 { "ttmp9" } else { "s6" };
    format!(
        "s_mov_b32 s32, {workgroup}; {private}
        s_load_dwordx8 s[8:15], s[4:5], 0; s_load_dwordx2 s[16:17], s[4:5], 32; s_waitcnt lgkmcnt(0)
        s_lshl_b32 s18, s32, 4; s_load_dwordx4 s[28:31], s[10:11], s18
        s_mul_i32 s32, s32, s16; s_mul_i32 s18, s32, 48; s_add_u32 s8, s8, s18; s_addc_u32 s9, s9, 0
        s_load_dwordx4 s[20:23], s[8:9], 0; s_load_dwordx2 s[24:25], s[8:9], 16
        v_mov_b32 v16, v0; v_mul_u32_u24 v21, 48, v16; v_mul_u32_u24 v20, {CELL_BYTES}, v16
        global_load_dwordx4 v[0:3], v21, s[8:9]; global_load_dwordx4 v[4:7], v21, s[8:9] offset:16
        global_load_dwordx4 v[12:15], v21, s[8:9] offset:32
        s_mov_b64 s[6:7], s[12:13]; v_mov_b32 v18, s6; v_mov_b32 v19, s7
        v_add3_u32 v17, v16, s32, 0; v_lshlrev_b32 v21, 4, v17; v_mul_u32_u24 v17, {CELL_BYTES}, v17
        v_mad_u64_u32 v[18:19], $mask, v17, 1, v[18:19]
        s_lshl_b32 s17, s17, 4; s_waitcnt vmcnt(0) lgkmcnt(0)\n"
    )
}

/// Runs a case, and stores its result after those of the cases before it.
fn body(target: Target, case: &Case) -> String {
    let [before, code, after] = &case.code;
    let [saved, exec, vcc] =
        [26, 28, 30].map(|first| crate::suite::register('s', first, target.lanes as u32));
    let store = match case.words {
        1 => "dword v21, v8".to_owned(),
        words => format!("dwordx{words} v21, v[8:{}]", 7 + words),
    };
    format!(
        "v_mov_b32 v8, v12; v_mov_b32 v9, v13; v_mov_b32 v10, v14; v_mov_b32 v11, v15
        {before}
        s_and_saveexec_$b {saved}, {exec}; s_mov_$b $vcc, {vcc}; s_bitcmp1_b32 s30, 0
        {code}
        s_mov_$b $exec, {saved}
        {after}
        global_store_{store}, s[14:15]; s_add_u32 s14, s14, s17; s_addc_u32 s15, s15, 0\n"
    )
}

fn descriptor(target: Target, name: &str, case: &Case) -> String {
    let (denormals, ieee) = (if case.mode.flush { 0 } else { 3 }, u8::from(case.mode.ieee));
    let registers = match target.is_gfx9() {
        true if target.isa.is_cdna2_or_later() => "next_free_vgpr 104, accum_offset 72".to_owned(),
        true => "next_free_vgpr 72".to_owned(),
        false => format!("next_free_vgpr 72, wavefront_size32 {}", u8::from(target.lanes == 32)),
    };
    // Either way, four registers come before the address of the arguments.
    let private = match has_scratch_resource(target) {
        true => {
            "user_sgpr_private_segment_buffer 1, system_sgpr_private_segment_wavefront_offset 1"
        }
        false => "user_sgpr_dispatch_ptr 1, user_sgpr_queue_ptr 1, enable_private_segment 1",
    };
    let legacy = if target.generation() < 12 {
        format!(", ieee_mode {ieee}, dx10_clamp {ieee}")
    } else {
        String::new()
    };
    let fields = format!(
        "{registers}, next_free_sgpr 64, {private}, user_sgpr_kernarg_segment_ptr 1, \
         float_denorm_mode_32 {denormals}, float_denorm_mode_16_64 {denormals}{legacy}"
    );
    let fields = fields.replace(", ", "\n.amdhsa_");
    format!(".rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_{fields}\n.end_amdhsa_kernel\n")
}

/// Runs the newest version of an LLVM tool that is installed.
fn run_tool(tool: &str, directory: &Path, arguments: &str) -> Output {
    let names = (22..=30).rev().map(|version| format!("{tool}-{version}")).chain([tool.to_owned()]);
    let run =
        |name| Command::new(name).current_dir(directory).args(arguments.split(' ')).output().ok();
    names
        .filter_map(run)
        .next()
        .unwrap_or_else(|| panic!("this test needs {tool}: install llvm-22 and lld-22"))
}

/// Runs the assembler on `text` in `directory`.
fn run_assembler(suite: &Suite, directory: &Path, text: &str, options: &str) -> Output {
    fs::write(directory.join("cases.s"), text).unwrap();
    let (Target { isa, lanes }, halves) =
        (suite.target, if suite.names_halves { '+' } else { '-' });
    let target = format!(
        "-triple=amdgcn-amd-amdhsa -mcpu={} -mattr=+wavefrontsize{lanes},{halves}real-true16",
        isa.name()
    );
    run_tool("llvm-mc", directory, &format!("{target} {options} cases.s"))
}

/// The assembler's listing of the cases, and the case that each line of its input is from.
fn list(suite: &Suite) -> (Output, Vec<usize>) {
    let lines = suite.cases.iter().enumerate().flat_map(|(index, case)| {
        case.code.iter().flat_map(move |code| code.lines().map(move |line| (line, index)))
    });
    let (lines, owners): (Vec<_>, Vec<_>) = lines.unzip();
    (
        run_assembler(
            suite,
            tempfile::tempdir().unwrap().path(),
            &lines.join("\n"),
            "-filetype=asm",
        ),
        owners,
    )
}

/// Leaves out the cases that have an instruction, or a form of one, that LLVM says the target lacks.
pub fn drop_unsupported(suite: &mut Suite) {
    let (output, owners) = list(suite);
    let messages = String::from_utf8(output.stderr).unwrap();
    let refusals = messages.lines().filter(|message| {
        message.contains("error:")
            && (message.contains("not supported") || message.contains("not available"))
    });
    let dropped: HashSet<_> = refusals
        .map(|message| owners[message.split(':').nth(1).unwrap().parse::<usize>().unwrap() - 1])
        .collect();
    let mut indices = 0..;
    suite.cases.retain(|_| !dropped.contains(&indices.next().unwrap()));
}

/// The instructions that the cases use.
pub fn opcodes(suite: &Suite) -> HashSet<Opcode> {
    let listing = String::from_utf8(list(suite).0.stdout).unwrap();
    let name = |word| {
        ["_dpp", "_e32", "_e64", "_sdwa"]
            .iter()
            .fold(word, |name: &str, end| name.trim_end_matches(end))
    };
    listing.split_whitespace().map(name).filter_map(Opcode::from_name).collect()
}

/// A code object whose kernel `k{i}` runs the cases of batch `i`, which share a mode.
pub fn assemble(suite: &Suite, batches: &[&[Case]]) -> CodeObject {
    let target = suite.target;
    let mut text = String::from(
        ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels: []\n.end_amdgpu_metadata\n",
    );
    for (i, batch) in batches.iter().enumerate() {
        let code: String = batch.iter().map(|case| body(target, case)).collect();
        write!(text, ".text\n.globl k{i}\n.p2align 8\nk{i}:\n{}{code}s_endpgm\n", prologue(target))
            .unwrap();
        text += &descriptor(target, &format!("k{i}"), &batch[0]);
    }
    let directory = tempfile::tempdir().unwrap();
    let succeeded = |output: Output| {
        assert!(output.status.success(), "{target}: {}", String::from_utf8_lossy(&output.stderr))
    };
    succeeded(run_assembler(
        suite,
        directory.path(),
        &target.spell(&text),
        "-filetype=obj -o cases.o",
    ));
    succeeded(run_tool("ld.lld", directory.path(), "-shared cases.o -o cases.so"));
    CodeObject::parse(fs::read(directory.path().join("cases.so")).unwrap()).unwrap()
}
