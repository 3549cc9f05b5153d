//! Rounding up, down and toward zero, with the host's own floating-point unit as the judge.

use std::arch::asm;
use std::hint::black_box;

use crate::number::Float::{self, F16, F32, F64};
use crate::number::power;
use crate::suite::{Lane, Suite, instruction};
use crate::values::Values;

/// By the number that the GPU's mode register has.
const MODES: [u32; 3] = [1, 2, 3];

/// Works `result` out while the host rounds by `mode`.
fn rounding<T>(mode: u32, result: impl FnOnce() -> T) -> T {
    // SAFETY: only the rounding differs from the default, and `black_box` keeps the arithmetic between the two changes.
    let set = |bits: u32| unsafe { asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | bits << 13)) };
    set([0, 2, 1, 3][mode as usize]);
    let result = black_box(black_box(result)());
    set(0);
    result
}

/// `x` rounded to `float`. That may be a second rounding, which does no harm in the same direction.
fn narrowed(float: Float, mode: u32, x: f64) -> f64 {
    match float {
        F16 if x.is_finite() => {
            let is_outward = [false, x > 0.0, x < 0.0, false][mode as usize];
            let steps = x.abs() / F16.ulp(x);
            let size = if is_outward {
                steps.ceil() * F16.ulp(x)
            } else {
                (steps.floor() * F16.ulp(x)).min(65504.0)
            };
            size.copysign(x)
        }
        F32 => rounding(mode, || black_box(x) as f32).into(),
        _ => x,
    }
}

fn add(
    suite: &mut Suite,
    float: Float,
    code: &str,
    model: impl Fn(Lane<'_>) -> f64 + Copy + 'static,
) {
    let keeps = !suite.target.is_gfx9() || code.contains("fma");
    for mode in MODES {
        let set = |bits: u32| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), {bits}");
        suite.add(float.words(), &format!("{}; {code}; {}", set(5 * mode), set(0)), move |lane| {
            float.want_in(
                lane,
                keeps,
                narrowed(float, mode, rounding(mode, || model(black_box(lane)))),
            )
        });
    }
}

pub fn cases(suite: &mut Suite) {
    type Model = fn([f64; 3]) -> f64;
    let operations: [(&str, usize, Model); 4] = [
        ("add", 2, |[x, y, _]| x + y),
        ("sub", 2, |[x, y, _]| x - y),
        ("mul", 2, |[x, y, _]| x * y),
        ("fma", 3, |[x, y, z]| x.mul_add(y, z)),
    ];
    for float in Float::ALL {
        let bits = float.bits();
        suite.values = Values::Floats(float);
        for (name, sources, model) in
            operations.into_iter().filter(|op| (op.0, float) != ("sub", F64))
        {
            add(
                suite,
                float,
                &instruction(&format!("v_{name}_f{bits}"), bits, sources),
                move |lane| model(float.inputs(lane)),
            );
        }
        for exponent in [-7, 64] {
            let code =
                format!("{}, {exponent}", instruction(&format!("v_ldexp_f{bits}_e64"), bits, 1));
            add(suite, float, &code, move |lane| float.value(lane.a) * power(exponent));
        }
    }
    add(suite, F32, "v_cvt_f32_f64 v8, v[0:1]", |lane| F64.value(lane.a));
    add(suite, F64, &crate::float::division_sequence(F64, false, ""), |lane| {
        F64.value(lane.a) / F64.value(lane.b)
    });
    suite.values = Values::Floats(F32);
    add(suite, F16, "v_cvt_f16_f32 v8, v0", |lane| F32.value(lane.a));
    add(suite, F32, &crate::float::division_sequence(F32, false, ""), |lane| {
        F32.value(lane.a) / F32.value(lane.b)
    });
    suite.values = Values::Integers(32);
    add(suite, F32, "v_cvt_f32_i32 v8, v0", |lane| (lane.a as i32).into());
    add(suite, F32, "v_cvt_f32_u32 v8, v0", |lane| (lane.a as u32).into());
    add(suite, F16, "v_cvt_f16_u16 v8, v0", |lane| (lane.a as u16).into());
}
