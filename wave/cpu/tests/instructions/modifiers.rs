//! What instructions share: constants, sign and output modifiers, `op_sel`, SDWA and dual issue.

use crate::number::Float::{self, F16, F32};
use crate::number::Integer;
use crate::suite::{Mode, Suite, Want, register};
use crate::values::Values;

/// To the range from 0 to 1. A NaN gives 0.
pub fn clamp(x: f64) -> f64 {
    if x > 0.0 { x.min(1.0) } else { 0.0 }
}

fn of_floats(suite: &mut Suite, float: Float) {
    suite.values = Values::Floats(float);
    let (bits, gfx10, is_gfx12) =
        (float.bits(), !suite.target.is_gfx9(), suite.target.generation() >= 12);
    let [result, x, y] = [8, 0, 2].map(|first| register('v', first, bits));
    let mut add = |mode, operands: String, model: Box<dyn Fn(f64, f64) -> f64>| {
        suite.mode = mode;
        let stored = move |x| if mode.flush { float.flush(x) } else { x };
        suite.add(float.words(), &format!("v_mul_f{bits} {result}, {operands}"), move |lane| {
            let [x, y, _] = float.inputs(lane).map(stored);
            float.want_in(lane, gfx10, stored(model(x, y)))
        });
    };
    let default = Mode::DEFAULT;
    add(default, format!("-{x}, |{y}|"), Box::new(|x, y| -x * y.abs()));
    add(default, format!("-|{x}|, {y} clamp"), Box::new(|x, y| clamp(-x.abs() * y)));
    for constant in [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0] {
        add(default, format!("{constant:?}, {y}"), Box::new(move |_, y| constant * y));
    }
    // One over two pi, and an inline integer, which is taken for its bits.
    for constant in [[0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882][float as usize], 64] {
        add(
            default,
            format!("{constant:#x}, {y}"),
            Box::new(move |_, y| float.value(constant) * y),
        );
    }
    if gfx10 || bits < 64 {
        add(default, format!("3.25, {y}"), Box::new(|_, y| 3.25 * y));
    }

    // A factor only counts where denormals are flushed and the IEEE bit is clear.
    let legacy = Mode { flush: true, ieee: false };
    for (modifier, factor) in [("mul:2", 2.0), ("mul:4", 4.0), ("div:2", 0.5)] {
        add(legacy, format!("1.0, {y} {modifier}"), Box::new(move |_, y| y * factor + 0.0));
    }
    // On gfx12 it always counts, and a NaN is always clamped.
    let keeps_nan = move |y: f64| y.is_nan() && !is_gfx12;
    add(
        legacy,
        format!("1.0, {y} clamp"),
        Box::new(move |_, y| if keeps_nan(y) { y } else { clamp(y) }),
    );
    for mode in [Mode::FLUSH, default] {
        add(
            mode,
            format!("1.0, {y} mul:2"),
            Box::new(move |_, y| if is_gfx12 { float.flush(2.0 * y + 0.0) } else { y }),
        );
    }
}

fn constants(suite: &mut Suite) {
    suite.values = Values::Integers(32);
    for (operand, bits) in
        [("-16", -16i32 as u32), ("64", 64), ("-4.0", 0xc080_0000), ("0x89abcdef", 0x89ab_cdef)]
    {
        suite.add(1, &format!("v_xor_b32 v8, {operand}, v0"), move |lane| bits ^ lane.a as u32);
    }
    // A literal is extended by the sign of a 64-bit operand's type.
    for (operand, bits) in
        [("-16", -16i64 as u64), ("1.0", 1f64.to_bits()), ("0x89abcdef", 0x89ab_cdef)]
    {
        let code = format!("s_mov_b64 s[42:43], {operand}; v_lshlrev_b64 v[8:9], 0, s[42:43]");
        suite.add(2, &code, move |_| bits);
    }
    suite.values = Values::Integers(64);
    let mut below = |format: &str, operand: &str, value: i128| {
        let code =
            format!("v_cmp_lt_{format} $vcc, {operand}, v[0:1]; v_cndmask_b32_e64 v8, 0, 1, $vcc");
        let integer = Integer::of(format);
        suite.add(1, &code, move |lane| value < integer.value(lane.a));
    };
    below("i64", "0xfffffc18", -1000);
    below("u64", "0xfffffc18", 0xffff_fc18);
    below("u64", "-2", (!1u64).into());

    suite.add(1, "v_xor_b32 v8, s22, v0", |lane| lane.wave.lane(0).b ^ lane.a);
    suite.add(1, "s_bitcmp1_b32 s30, 0; v_mov_b32 v8, src_scc", |lane| lane.wave.lane(0).flag);
    suite.add(1, "v_mov_b32 v8, src_vccz", |lane| lane.wave.vcc == 0);
    suite.add_staged(1, ["", "s_mov_b32 s42, src_execz", "v_mov_b32 v8, s42"], |lane| {
        lane.wave.exec == 0
    });
    suite.add(1, "v_cndmask_b32_e64 v8, -v0, |v2|, $vcc", |lane| {
        if lane.flag { lane.b & 0x7fff_ffff } else { lane.a ^ 0x8000_0000 }
    });
}

fn op_sel(suite: &mut Suite) {
    suite.values = Values::Integers(16);
    for select in [0b0001, 0b0110, 0b1000, 0b1111] {
        let [x, y, z, to] = [0, 1, 2, 3].map(|i| select >> i & 1);
        suite.add(1, &format!("v_mad_u16 v8, v0, v2, v4 op_sel:[{x},{y},{z},{to}]"), move |lane| {
            let half = (lane.a >> (16 * x))
                .wrapping_mul(lane.b >> (16 * y))
                .wrapping_add(lane.c >> (16 * z));
            lane.old as u64 & !(0xffff << (16 * to)) | (half & 0xffff) << (16 * to)
        });
    }
    suite.add(1, "v_mad_u32_u16 v8, v0, v2, v4 op_sel:[1,0,0,0]", |lane| {
        ((lane.a >> 16 & 0xffff) * (lane.b & 0xffff)).wrapping_add(lane.c)
    });
    suite.values = Values::Floats(F16);
    suite.add(1, "v_fma_f16 v8, -v0, |v2|, v4 op_sel:[1,1,0,1]", |lane| {
        let sum =
            (-F16.value(lane.a >> 16)).mul_add(F16.value(lane.b >> 16).abs(), F16.value(lane.c));
        Want::Floats(F16, u128::from(F16.encode(sum)) << 16 | lane.old & 0xffff)
    });
}

fn sdwa(suite: &mut Suite) {
    const PARTS: [(&str, u32, u32); 7] = [
        ("BYTE_0", 0, 8),
        ("BYTE_1", 8, 8),
        ("BYTE_2", 16, 8),
        ("BYTE_3", 24, 8),
        ("WORD_0", 0, 16),
        ("WORD_1", 16, 16),
        ("DWORD", 0, 32),
    ];
    suite.values = Values::Integers(32);
    for (part, at, bits) in PARTS {
        let field = move |signed, word: u64| Integer { signed, bits }.value(word) as u64;
        let code = format!("v_xor_b32_sdwa v8, v0, sext(v2) src0_sel:{part} src1_sel:{part}");
        suite.add(1, &code, move |lane| field(false, lane.a >> at) ^ field(true, lane.b >> at));
        for unused in ["PAD", "SEXT", "PRESERVE"] {
            let code = format!("v_not_b32_sdwa v8, v0 dst_sel:{part} dst_unused:UNUSED_{unused}");
            suite.add(1, &code, move |lane| {
                let kept = if unused == "PRESERVE" {
                    lane.old as u64 & !(field(false, !0) << at)
                } else {
                    0
                };
                field(unused == "SEXT", !lane.a) << at | kept
            });
        }
    }
    let padded = "dst_sel:DWORD dst_unused:UNUSED_PAD";
    suite.add(1, &format!("v_cvt_f32_i32_sdwa v8, sext(v0) {padded} src0_sel:BYTE_1"), |lane| {
        F32.want(((lane.a >> 8) as i8).into())
    });
    suite.add(
        1,
        &format!("v_cndmask_b32_sdwa v8, v0, v2, $vcc {padded} src0_sel:WORD_1 src1_sel:BYTE_0"),
        |lane| {
            if lane.flag { lane.b & 0xff } else { lane.a >> 16 & 0xffff }
        },
    );
    let code = "v_cmp_lt_i16_sdwa $mask, sext(v0), v2 src0_sel:BYTE_0 src1_sel:WORD_1
        v_cndmask_b32_e64 v8, 0, 1, $mask";
    suite.add(1, code, |lane| i16::from(lane.a as i8) < (lane.b >> 16) as i16);

    suite.values = Values::Floats(F16);
    for (part, at) in [("DWORD", 0), ("WORD_1", 16)] {
        let code = format!(
            "v_add_f16_sdwa v8, -v0, |v2| dst_sel:{part} dst_unused:UNUSED_PAD src0_sel:WORD_1"
        );
        suite.add(1, &code, move |lane| {
            Want::Floats(
                F16,
                (F16.encode(F16.value(lane.b).abs() - F16.value(lane.a >> 16)) << at).into(),
            )
        });
    }
}

/// Each half is checked against its own instruction, which the other families have checked.
fn dual(suite: &mut Suite) {
    suite.values = Values::Integers(32);
    let floats = "fmac_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32 max_f32 min_f32 dot2acc_f32_f16";
    let floats = if suite.target.generation() >= 12 {
        floats.replace("x_f32 min", "x_num_f32 min_num")
    } else {
        floats.into()
    };
    let plain = floats
        .split(' ')
        .chain(["cndmask_b32", "add_nc_u32", "lshlrev_b32", "and_b32"])
        .map(|name| (name, "v0, v2"));
    for (name, sources) in plain.chain([
        ("fmaak_f32", "v0, v2, 3.25"),
        ("fmamk_f32", "v0, 3.25, v2"),
        ("dot2acc_f32_bf16", "v0, v2"),
    ]) {
        let alone = match name.strip_prefix("dot2acc") {
            Some(formats) => format!("v_dot2{formats} v24, {sources}, v24"),
            None => format!("v_{name} v24, {sources}"),
        };
        let code = format!(
            "v_mov_b32 v24, v8; {alone}; v_dual_mov_b32 v9, v5 :: v_dual_{name} v8, {sources}"
        );
        // Two NaNs need not be the same one.
        let differ =
            "v_cmp_u_f32 $mask, v8, v24; v_xor_b32 v8, v8, v24; v_cndmask_b32_e64 v8, v8, 0, $mask";
        suite.add(2, &format!("{code}; {differ}"), |lane| lane.c >> 32 << 32);
    }
    suite.add(2, "v_dual_mov_b32 v8, v9 :: v_dual_mov_b32 v9, v8", |lane| {
        (lane.old as u64).rotate_left(32)
    });
}

pub fn cases(suite: &mut Suite) {
    Float::ALL.into_iter().for_each(|float| of_floats(suite, float));
    constants(suite);
    op_sel(suite);
    if suite.target.generation() < 11 {
        sdwa(suite);
    } else if suite.target.lanes == 32 {
        dual(suite);
    }
}
