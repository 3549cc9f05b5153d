//! From gfx11 on, a 16-bit operand is either half of a register.

use crate::number::Float::{F16, F32};
use crate::suite::{Lane, Suite, Want};
use crate::values::Values;

/// A result of 16 bits from the upper half of `a`, the lower of `b`, and the upper half of the old result.
type Model = fn([u16; 3], Lane<'_>) -> u16;

fn on_floats(operation: fn([f64; 3]) -> f64, halves: [u16; 3]) -> u16 {
    F16.encode(operation(halves.map(|half| F16.value(half.into())))) as u16
}

pub fn cases(suite: &mut Suite) {
    if suite.target.generation() < 11 {
        return;
    }
    (suite.names_halves, suite.values) = (true, Values::Floats(F16));
    let operations: [(&str, Model); 15] = [
        ("v_mov_b16_e32 v8.h, v0.h", |[x, ..], _| x),
        ("v_mov_b16_e64 v8.h, v0.h", |[x, ..], _| x),
        ("v_not_b16 v8.h, v0.h", |[x, ..], _| !x),
        ("v_and_b16 v8.h, v0.h, v2.l", |[x, y, _], _| x & y),
        ("v_or_b16 v8.h, v0.h, v2.l", |[x, y, _], _| x | y),
        ("v_xor_b16 v8.h, v2.l, v0.h", |[x, y, _], _| x ^ y),
        ("v_sub_nc_u16 v8.h, v0.h, v2.l", |[x, y, _], _| x.wrapping_sub(y)),
        (
            "v_cndmask_b16 v8.h, -v0.h, v2.l, $vcc",
            |[x, y, _], lane| if lane.flag { y } else { x ^ 0x8000 },
        ),
        ("v_sub_f16_e32 v8.h, v2.l, v0.h", |halves, _| on_floats(|[x, y, _]| y - x, halves)),
        ("v_sub_f16_e64 v8.h, |v0.h|, v2.l", |halves, _| {
            on_floats(|[x, y, _]| x.abs() - y, halves)
        }),
        ("v_sub_f16_dpp v8.h, v0.h, v2.l quad_perm:[0,1,2,3]", |halves, _| {
            on_floats(|[x, y, _]| x - y, halves)
        }),
        ("v_fmac_f16 v8.h, v0.h, v2.l", |halves, _| {
            on_floats(|[x, y, old]| x.mul_add(y, old), halves)
        }),
        ("v_fmamk_f16 v8.h, v2.l, 0x4280, v0.h", |halves, _| {
            on_floats(|[x, y, _]| y.mul_add(3.25, x), halves)
        }),
        ("v_cvt_f16_f32 v8.h, v4", |_, lane| F16.encode(F32.value(lane.c)) as u16),
        ("v_cvt_f16_u16 v8.h, v0.h", |[x, ..], _| F16.encode(x.into()) as u16),
    ];
    for (code, model) in operations {
        suite.add(1, code, move |lane| {
            let half =
                model([lane.a >> 16, lane.b, lane.old as u64 >> 16].map(|bits| bits as u16), lane);
            let bits = u128::from(half) << 16 | lane.old & 0xffff;
            if code.contains("f16") { Want::Floats(F16, bits) } else { Want::Bits(bits) }
        });
    }
    suite.add(2, "v_swap_b16 v8.h, v9.l", |lane| {
        let old = lane.old as u64;
        old & 0xffff_0000_0000_ffff | (old >> 16 & 0xffff) << 32 | (old >> 32 & 0xffff) << 16
    });
    suite.add(1, "v_cvt_f32_f16 v8, v0.h", |lane| F32.want(F16.value(lane.a >> 16)));
    suite.add(1, "v_cvt_i32_i16 v8, v0.h", |lane| (lane.a as i32 >> 16) as u32);
    suite.add(1, "v_alignbit_b32 v8, v0, v2, v4.h", |lane| {
        (lane.a << 32 | lane.b & 0xffff_ffff) >> (lane.c >> 16 & 31)
    });
    suite.add(1, "v_cmp_lt_f16_e32 $vcc, v2.l, v0.h; v_cndmask_b32_e64 v8, 0, 1, $vcc", |lane| {
        F16.value(lane.b) < F16.value(lane.a >> 16)
    });
    suite.add(1, "v_mov_b32 v24, 0x30000; v_cmp_class_f16_e32 $vcc, v0.h, v24.h; v_cndmask_b32_e64 v8, 0, 1, $vcc", |lane| F16.value(lane.a >> 16).is_nan());
    suite.add(1, "v_cmp_t_f32 $vcc, v0, v2; v_cndmask_b32_e64 v8, 0, 1, $vcc", |_| true);
}
