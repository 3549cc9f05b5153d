//! Scalar instructions, branches and hardware registers.

use wave_decode::Opcode;

use crate::number::Integer;
use crate::suite::{Lane, Suite, register};
use crate::values::Values;

/// What an instruction is given, with the operands as numbers of its format.
#[derive(Clone, Copy)]
struct Given {
    x: i128,
    y: i128,
    /// The destination.
    old: i128,
    scc: i128,
    bits: i128,
}

/// What becomes of SCC.
#[derive(Clone, Copy)]
enum Scc {
    Kept,
    NonZero,
    /// Whether the exact result does not fit the format.
    Overflow,
    Is(fn(Given) -> bool),
}
use Scc::{Is, Kept, NonZero, Overflow};

type Logic = fn(i128, i128) -> i128;

const LOGIC: [(&str, Logic); 10] = [
    ("and", |x, y| x & y),
    ("or", |x, y| x | y),
    ("xor", |x, y| x ^ y),
    ("nand", |x, y| !(x & y)),
    ("nor", |x, y| !(x | y)),
    ("xnor", |x, y| !(x ^ y)),
    ("andn1", |x, y| !x & y),
    ("andn2", |x, y| x & !y),
    ("orn1", |x, y| !x | y),
    ("orn2", |x, y| x | !y),
];

const IMMEDIATE: i16 = -0x7f01;
const K: i128 = IMMEDIATE as i128;

fn find(bits: impl Iterator<Item = bool>) -> i128 {
    bits.zip(0..).find(|pair| pair.0).map_or(-1, |pair| pair.1)
}

fn extract(g: Given) -> i128 {
    let (field, width) = (g.x >> (g.y & (g.bits - 1)), (g.y >> 16 & 0x7f).min(g.bits));
    field & ((1 << width) - 1)
}

fn extract_signed(g: Given) -> i128 {
    let width = (g.y >> 16 & 0x7f).min(g.bits);
    extract(g) - if width > 0 { extract(g) >> (width - 1) << width } else { 0 }
}

type Model = fn(Given) -> i128;

/// The start of a name, the operands, SCC, and the exact result. Each format that has such an instruction gets a case.
/// Among the operands, `D`, `X` and `Y` have the format's width, `d`, `x` and `y` have 32 bits, and `k` is [`K`].
const OPERATIONS: &[(&str, &str, Scc, Model)] = &[
    ("mov_", "DX", Kept, |g| g.x),
    ("movk_", "Dk", Kept, |_| K),
    ("cmov_", "DX", Kept, |g| if g.scc == 1 { g.x } else { g.old }),
    ("cmovk_", "Dk", Kept, |g| if g.scc == 1 { K } else { g.old }),
    ("cselect_", "DXY", Kept, |g| if g.scc == 1 { g.x } else { g.y }),
    ("add_", "DXY", Overflow, |g| g.x + g.y),
    ("sub_", "DXY", Overflow, |g| g.x - g.y),
    ("add_nc_", "DXY", Kept, |g| g.x + g.y),
    ("sub_nc_", "DXY", Kept, |g| g.x - g.y),
    ("addc_", "DXY", Overflow, |g| g.x + g.y + g.scc),
    ("subb_", "DXY", Overflow, |g| g.x - g.y - g.scc),
    ("addk_", "Dk", Overflow, |g| g.old + K),
    ("lshl1_add_", "DXY", Overflow, |g| 2 * g.x + g.y),
    ("lshl2_add_", "DXY", Overflow, |g| 4 * g.x + g.y),
    ("lshl3_add_", "DXY", Overflow, |g| 8 * g.x + g.y),
    ("lshl4_add_", "DXY", Overflow, |g| 16 * g.x + g.y),
    ("mul_", "DXY", Kept, |g| g.x.wrapping_mul(g.y)),
    ("mulk_", "Dk", Kept, |g| g.old * K),
    ("mul_hi_", "DXY", Kept, |g| (g.x * g.y) >> 32),
    ("min_", "DXY", Is(|g| g.x < g.y), |g| g.x.min(g.y)),
    ("max_", "DXY", Is(|g| g.x > g.y), |g| g.x.max(g.y)),
    ("abs_", "DX", NonZero, |g| g.x.abs()),
    ("absdiff_", "DXY", NonZero, |g| i128::from((g.x - g.y) as i32).abs()),
    ("not_", "DX", NonZero, |g| !g.x),
    ("lshl_", "DXy", NonZero, |g| g.x << (g.y & (g.bits - 1))),
    ("lshr_", "DXy", NonZero, |g| g.x >> (g.y & (g.bits - 1))),
    ("ashr_", "DXy", NonZero, |g| g.x >> (g.y & (g.bits - 1))),
    ("bfm_", "Dxy", Kept, |g| ((1 << (g.x & (g.bits - 1))) - 1) << (g.y & (g.bits - 1))),
    ("brev_", "DX", Kept, |g| ((g.x as u64).reverse_bits() >> (64 - g.bits)).into()),
    ("wqm_", "DX", NonZero, |g| {
        (0..16).map(|i| 15 << (4 * i)).filter(|quad| g.x & quad != 0).sum()
    }),
    ("quadmask_", "DX", NonZero, |g| {
        (0..16).map(|i| i128::from(g.x >> (4 * i) & 15 != 0) << i).sum()
    }),
    ("bcnt0_i32_", "dX", NonZero, |g| g.bits - i128::from(g.x.count_ones())),
    ("bcnt1_i32_", "dX", NonZero, |g| g.x.count_ones().into()),
    ("ff0_i32_", "dX", Kept, |g| find((0..g.bits).map(|i| g.x >> i & 1 == 0))),
    ("ff1_i32_", "dX", Kept, |g| find((0..g.bits).map(|i| g.x >> i & 1 == 1))),
    ("flbit_i32_", "dX", Kept, leading),
    ("flbit_", "dX", Kept, leading),
    ("sext_i32_", "dx", Kept, |g| g.x),
    ("bitset0_", "Dx", Kept, |g| g.old & !(1 << (g.x & (g.bits - 1)))),
    ("bitset1_", "Dx", Kept, |g| g.old | 1 << (g.x & (g.bits - 1))),
    ("bitcmp0_", "Xy", Is(|g| g.x >> (g.y & (g.bits - 1)) & 1 == 0), |g| g.old),
    ("bitcmp1_", "Xy", Is(|g| g.x >> (g.y & (g.bits - 1)) & 1 == 1), |g| g.old),
    ("cmp_eq_", "XY", Is(|g| g.x == g.y), |g| g.old),
    ("cmp_lg_", "XY", Is(|g| g.x != g.y), |g| g.old),
    ("cmp_lt_", "XY", Is(|g| g.x < g.y), |g| g.old),
    ("cmp_le_", "XY", Is(|g| g.x <= g.y), |g| g.old),
    ("cmp_gt_", "XY", Is(|g| g.x > g.y), |g| g.old),
    ("cmp_ge_", "XY", Is(|g| g.x >= g.y), |g| g.old),
];

/// How many bits come before the first that differs from the sign.
fn leading(g: Given) -> i128 {
    find((0..g.bits).rev().map(|i| g.x >> i & 1 != i128::from(g.x < 0)))
}

/// Runs `code` with the old result in `s[42:43]`, and gives that pair and SCC.
fn add_with_scc(suite: &mut Suite, code: &str, model: impl Fn(Lane<'_>) -> (u64, bool) + 'static) {
    let before = "s_mov_b64 s[42:43], s[24:25]";
    let after = "s_cselect_b32 s44, 1, 0; v_mov_b32 v8, s42; v_mov_b32 v9, s43; v_mov_b32 v10, s44";
    suite.add_staged(3, [before, code, after], move |lane| {
        let (pair, scc) = model(lane);
        u128::from(scc) << 64 | u128::from(pair)
    });
}

fn add(
    suite: &mut Suite,
    name: &str,
    operands: &str,
    scc: Scc,
    model: impl Fn(Given) -> i128 + 'static,
) {
    if Opcode::from_name(name).is_none() {
        return;
    }
    let integer = Integer::of(name);
    let result =
        Integer { bits: if operands.starts_with('d') { 32 } else { integer.bits }, ..integer };
    let operand = |letter: char| {
        let bits = if letter.is_uppercase() { integer.bits } else { 32 };
        match letter.to_ascii_lowercase() {
            'd' => register('s', 42, bits),
            'x' => register('s', 20, bits),
            'y' => register('s', 22, bits),
            _ => IMMEDIATE.to_string(),
        }
    };
    let code = format!("{name} {}", operands.chars().map(operand).collect::<Vec<_>>().join(", "));
    suite.values = Values::Scalars(integer.bits.max(32));
    add_with_scc(suite, &code, move |lane| {
        let [x, y, old] = integer.inputs(lane);
        let given = Given { x, y, old, scc: lane.flag.into(), bits: integer.bits.into() };
        let exact = model(given);
        let scc = match scc {
            Kept => lane.flag,
            NonZero => result.wrap(exact) != 0,
            Overflow => result.saturate(exact) != exact,
            Is(model) => model(given),
        };
        (lane.c & !result.wrap(-1) | result.wrap(exact), scc)
    });
}

fn arithmetic(suite: &mut Suite) {
    for format in ["b32", "b64", "u32", "u64", "i32", "i64", "i16", "i8"] {
        for &(stem, operands, scc, model) in OPERATIONS {
            add(suite, &format!("s_{stem}{format}"), operands, scc, model);
        }
        for (stem, logic) in LOGIC {
            add(suite, &format!("s_{stem}_{format}"), "DXY", NonZero, move |g| logic(g.x, g.y));
        }
        let model = if format.starts_with('i') { extract_signed } else { extract };
        add(suite, &format!("s_bfe_{format}"), "DXy", NonZero, model);
    }

    suite.values = Values::Scalars(32);
    for (halves, low, high) in [("ll", 0, 0), ("lh", 0, 16), ("hl", 16, 0), ("hh", 16, 16)] {
        add_with_scc(suite, &format!("s_pack_{halves}_b32_b16 s42, s20, s22"), move |lane| {
            (
                lane.c >> 32 << 32 | (lane.b >> high & 0xffff) << 16 | lane.a >> low & 0xffff,
                lane.flag,
            )
        });
    }
    // The bits of the outcome for less, equal and greater.
    for (relation, outcomes) in [("lt", 1), ("eq", 2), ("le", 3), ("gt", 4), ("lg", 5), ("ge", 6)] {
        for (format, immediate) in [("i32", -2), ("u32", 0xfffe), ("u32", 0xff)] {
            add_with_scc(
                suite,
                &format!("s_cmpk_{relation}_{format} s20, {immediate}"),
                move |lane| {
                    let order = Integer::of(format).value(lane.a).cmp(&immediate);
                    (lane.c, outcomes >> (order as i32 + 1) & 1 != 0)
                },
            );
        }
    }
    add_with_scc(suite, "s_bitreplicate_b64_b32 s[42:43], s20", |lane| {
        ((0..32).map(|i| (lane.a >> i & 1) * (3 << (2 * i))).sum(), lane.flag)
    });
    suite.values = Values::Scalars(64);
    for (bits, source, result) in [(32, "s20", "s42"), (64, "s[20:21]", "s[42:43]")] {
        let (index, kept) = ("s_cselect_b32 m0, 2, 0", if bits == 32 { !0xffff_ffff } else { 0 });
        add_with_scc(
            suite,
            &format!("{index}; s_movrels_b{bits} {result}, {source}"),
            move |lane| {
                (lane.c & kept | if lane.flag { lane.b } else { lane.a } & !kept, lane.flag)
            },
        );
        add_with_scc(
            suite,
            &format!("{index}; s_movreld_b{bits} {}, {source}", register('s', 40, bits)),
            move |lane| {
                (if lane.flag { lane.c & kept | lane.a & !kept } else { lane.c }, lane.flag)
            },
        );
    }
    add_with_scc(suite, "s_add_u32 s42, s20, s22; s_addc_u32 s43, s21, s23", |lane| {
        lane.a.overflowing_add(lane.b)
    });
    add_with_scc(suite, "s_sub_u32 s42, s20, s22; s_subb_u32 s43, s21, s23", |lane| {
        lane.a.overflowing_sub(lane.b)
    });
}

fn masks(suite: &mut Suite) {
    suite.values = Values::Integers(64);
    let mask = Integer { signed: false, bits: suite.target.lanes as u32 };
    let vcc = register('s', 30, mask.bits);
    for ((stem, logic), kind) in LOGIC.into_iter().flat_map(|op| [(op, "saveexec"), (op, "wrexec")])
    {
        let name = format!("s_{stem}_{kind}_b{}", mask.bits);
        if Opcode::from_name(&name).is_some() {
            let code = format!("{name} $mask, {vcc}; v_mov_b32 v10, 1");
            let after =
                "v_cndmask_b32_e64 v8, 0, 1, $mask; s_cselect_b32 s44, 1, 0; v_mov_b32 v9, s44";
            suite.add_staged(3, ["v_mov_b32 v10, 0", &code, after], move |lane| {
                let exec = mask.wrap(logic(lane.wave.vcc.into(), lane.wave.exec.into()));
                let on = exec >> lane.id & 1 != 0;
                let saved = if kind == "wrexec" { on } else { lane.on };
                u128::from(on) << 64 | u128::from(exec != 0) << 32 | u128::from(saved)
            });
        }
    }
    suite.add_staged(1, ["", "s_and_b32 exec_lo, exec_lo, s30; v_mov_b32 v8, v0", ""], |lane| {
        if lane.on && (lane.flag || lane.id >= 32) { lane.a } else { lane.old as u64 }
    });
}

fn control(suite: &mut Suite) {
    type Condition = fn(Lane<'_>) -> bool;
    let branches: [(&str, Condition); 7] = [
        ("branch", |_| true),
        ("cbranch_scc0", |lane| lane.wave.vcc & 1 == 0),
        ("cbranch_scc1", |lane| lane.wave.vcc & 1 == 1),
        ("cbranch_vccz", |lane| lane.wave.vcc == 0),
        ("cbranch_vccnz", |lane| lane.wave.vcc != 0),
        ("cbranch_execz", |lane| lane.wave.exec == 0),
        ("cbranch_execnz", |lane| lane.wave.exec != 0),
    ];
    for (name, is_taken) in branches {
        let code = format!("s_{name} 1f; v_mov_b32 v8, v0; 1:");
        suite.add(1, &code, move |lane| if is_taken(lane) { lane.old as u64 } else { lane.a });
    }
    let function = "s_branch 3f; 2:; v_not_b32 v8, v0; s_setpc_b64 s[44:45]; 3:";
    suite.add(1, &format!("s_call_b64 s[44:45], 2f; {function}"), |lane| !lane.a);
    let call = "s_getpc_b64 s[42:43]; 1:; s_add_u32 s42, s42, 2f - 1b; s_addc_u32 s43, s43, 0
        s_swappc_b64 s[44:45], s[42:43]";
    suite.add(1, &format!("{call}; {function}"), |lane| !lane.a);
    // Tensile picks one of its activation functions, which return through registers of its own choice.
    let address = |label: &str| {
        format!(
            "s_getpc_b64 s[42:43]; 1:; s_add_u32 s42, s42, {label} - 1b; s_addc_u32 s43, s43, 0"
        )
    };
    let (first, second) = (address("2f"), address("4f"));
    let code = format!("{first}; s_bitcmp1_b32 s30, 0; s_cbranch_scc1 5f; {second}; 5:; s_swappc_b64 s[44:45], s[42:43]
        s_branch 3f; 4:; v_mov_b32 v8, v2; s_setpc_b64 s[44:45]; {function}");
    suite.add(1, &code, |lane| if lane.wave.vcc & 1 == 1 { !lane.a } else { lane.b });
    // Tensile's long jumps, which work the distance out first.
    let jump = |label: &str, [low, high]: [&str; 2]| {
        format!(
            "s_getpc_b64 s[42:43]; 1:; s_add_i32 s44, {label} - 1b - 4, 4; s_abs_i32 s44, s44; s_{low}_u32 s42, s42, s44; s_{high}_u32 s43, s43, 0; s_setpc_b64 s[42:43]"
        )
    };
    let (forward, back) = (jump("3f", ["add", "addc"]), jump("2b", ["sub", "subb"]));
    suite.add(
        1,
        &format!("{forward}; 2:; v_not_b32 v8, v0; s_branch 4f; 3:; {back}; 4:"),
        |lane| !lane.a,
    );

    let idle = "s_nop 0, s_barrier, s_sleep 1, s_setprio 1, s_wakeup, s_trap 3, s_sendmsg 1, s_ttracedata, \
        s_ttracedata_imm 1, s_incperflevel 1, s_decperflevel 1, s_icache_inv, s_inst_prefetch 1, s_clause 1, \
        s_version 0, s_wait_idle, s_waitcnt 0, s_waitcnt_depctr 0, s_dcache_inv, s_dcache_inv_vol, s_dcache_wb, \
        s_dcache_wb_vol, s_gl1_inv, buffer_wbinvl1, buffer_wbinvl1_vol, buffer_invl2, buffer_wbl2, buffer_gl0_inv, \
        buffer_gl1_inv, buffer_inv sc1, ds_nop, v_pipeflush, s_delay_alu 1, s_wait_event 0, s_sleep_var s20, \
        s_barrier_signal -1; s_barrier_wait -1, global_inv scope:SCOPE_DEV, global_wb, global_wbinv, s_wait_loadcnt 0, \
        s_wait_storecnt 0, s_wait_samplecnt 0, s_wait_bvhcnt 0, s_wait_expcnt 0, s_wait_dscnt 0, s_wait_kmcnt 0, \
        s_wait_loadcnt_dscnt 0, s_wait_storecnt_dscnt 0, s_dcache_discard s[8:9],0, s_dcache_discard_x2 s[8:9],0, \
        s_prefetch_inst s[8:9],0,s0,0, s_prefetch_inst_pc_rel 0,s0,0, s_prefetch_data s[8:9],0,s0,0, \
        s_prefetch_data_pc_rel 0,s0,0, s_buffer_prefetch_data s[0:3],0,s0,0";
    let waits =
        ["vm", "vs", "exp", "lgkm"].map(|counter| format!("s_waitcnt_{counter}cnt null, 0"));
    for code in idle.split(", ").chain(waits.iter().map(String::as_str)) {
        suite.add(1, &format!("v_mov_b32 v8, v0; {code}"), |lane| lane.a);
    }
}

fn hardware_registers(suite: &mut Suite) {
    let mode = "s_getreg_b32 s42, hwreg(HW_REG_MODE, 0, 10); v_mov_b32 v8, s42
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), 0xf0";
    for (code, bits) in [
        ("", 0x3f0u32),
        ("s_round_mode 6", 0x3f6),
        ("s_denorm_mode 12", 0x3c0),
        ("s_mov_b32 s42, 5; s_setreg_b32 hwreg(HW_REG_MODE, 5, 2), s42", 0x3b0),
    ] {
        // gfx12 lacks the upper two.
        let bits = if suite.target.generation() >= 12 { bits & 0xff } else { bits };
        suite.add(1, &format!("{code}; {mode}"), move |_| bits);
    }
    let has_register = suite.target.generation() < 12;
    // Both ways to learn where the flat windows are must agree.
    for (window, offset) in [("shared", 16), ("private", 0)].into_iter().filter(|_| has_register) {
        let code = format!(
            "s_getreg_b32 s42, hwreg(15, {offset}, 16); s_lshl_b32 s42, s42, 16; s_mov_b64 s[44:45], src_{window}_base
            s_cmp_eq_u32 s42, s45; v_mov_b32 v8, src_scc"
        );
        suite.add(1, &code, |_| true);
    }
    let code = "s_sendmsg_rtn_b64 s[42:43], 131; s_sendmsg_rtn_b32 s44, 131; s_sub_u32 s44, s44, s42; s_lshr_b32 s44, s44, 31; v_mov_b32 v8, s44";
    suite.add(1, code, |_| 0u32);
    for clock in ["s_memtime", "s_memrealtime"] {
        let code = format!(
            "{clock} s[42:43]; {clock} s[44:45]; v_lshlrev_b64 v[24:25], 0, s[44:45]
            v_cmp_le_u64 $vcc, s[42:43], v[24:25]; v_cndmask_b32_e64 v8, 0, 1, $vcc"
        );
        suite.add(1, &code, |_| true);
    }
}

pub fn cases(suite: &mut Suite) {
    arithmetic(suite);
    masks(suite);
    control(suite);
    hardware_registers(suite);
}
