//! Conversions.

use crate::number::Float::{self, F16, F32, F64};
use crate::number::{Integer, to_bf16};
use crate::suite::{Mode, Suite, Want, register};
use crate::values::Values;

/// Truncates and saturates. A NaN gives 0.
fn to_integer(format: &str, x: f64) -> u64 {
    let integer = Integer::of(format);
    integer.wrap(integer.saturate(x as i128))
}

fn normalised(format: &str, x: f64) -> u64 {
    let (least, scale) = if format == "i16" { (-1.0, 32767.0) } else { (0.0, 65535.0) };
    to_integer(format, (x.clamp(least, 1.0) * scale).round_ties_even())
}

fn half_toward_zero(x: f64) -> f64 {
    let size = x.abs().min(65504.0);
    if x.is_finite() { ((size / F16.ulp(size)).trunc() * F16.ulp(size)).copysign(x) } else { x }
}

fn between_floats(suite: &mut Suite) {
    let (gfx10, flush) = (!suite.target.is_gfx9(), suite.mode.flush);
    let stored = move |float: Float, x| if flush { float.flush(x) } else { x };
    for (to, from) in [(F16, F32), (F32, F16), (F32, F64), (F64, F32)] {
        suite.values = Values::Floats(from);
        let (result, source) = (register('v', 8, to.bits()), register('v', 0, from.bits()));
        let code = format!("v_cvt_f{}_f{} {result}, {source}", to.bits(), from.bits());
        suite.add(to.words(), &code, move |lane| {
            to.want_in(lane, gfx10, stored(to, stored(from, from.value(lane.a))))
        });
    }
    suite.add(1, "v_cvt_pkrtz_f16_f32 v8, v0, v2", move |lane| {
        let [low, high, _] = F32.inputs(lane).map(|x| F16.encode(stored(F16, half_toward_zero(x))));
        Want::Floats(F16, (high << 16 | low).into())
    });
}

fn with_integers(suite: &mut Suite, float: Float, format: &'static str) {
    let (bits, gfx10, integer) = (float.bits(), !suite.target.is_gfx9(), Integer::of(format));
    let placed = move |lane: crate::suite::Lane<'_>, bits| {
        if gfx10 && float == F16 { lane.keeping_high(bits) } else { bits as u32 }
    };
    suite.values = Values::Integers(integer.bits);
    let code = format!("v_cvt_f{bits}_{format} {}, v0", register('v', 8, bits));
    suite.add(float.words(), &code, move |lane| {
        float.want_in(lane, gfx10, integer.value(lane.a) as f64)
    });

    suite.values = Values::Floats(float);
    let code = format!("v_cvt_{format}_f{bits} v8, {}", register('v', 0, bits));
    suite.add(1, &code, move |lane| placed(lane, to_integer(format, float.value(lane.a))));
    if float == F16 {
        let code = format!("v_cvt_norm_{format}_f16 v8, v0");
        suite.add(1, &code, move |lane| placed(lane, normalised(format, F16.value(lane.a))));
    }
}

fn to_pairs(suite: &mut Suite, format: &'static str) {
    for from in [F16, F32] {
        suite.values = Values::Floats(from);
        suite.add(1, &format!("v_cvt_pknorm_{format}_f{} v8, v0, v2", from.bits()), move |lane| {
            let [low, high, _] = from.inputs(lane).map(|x| normalised(format, x));
            high << 16 | low
        });
    }
    suite.values = Values::Integers(32);
    let name = format!("v_cvt_pk_{format}_{}32", &format[..1]);
    let from = Integer::of(&name);
    suite.add(1, &format!("{name} v8, v0, v2"), move |lane| {
        let [low, high, _] = from.inputs(lane).map(|x| to_integer(format, x as f64));
        high << 16 | low
    });
}

pub fn cases(suite: &mut Suite) {
    for mode in [Mode::FLUSH, Mode::DEFAULT] {
        suite.mode = mode;
        between_floats(suite);
    }
    for format in ["i32", "u32"] {
        with_integers(suite, F32, format);
        with_integers(suite, F64, format);
    }
    for format in ["i16", "u16"] {
        with_integers(suite, F16, format);
        to_pairs(suite, format);
    }
    for byte in 0..4 {
        let code = format!("v_cvt_f32_ubyte{byte} v8, v0");
        suite.add(1, &code, move |lane| F32.want(lane.a.to_le_bytes()[byte].into()));
    }
    suite.add(1, "v_cvt_off_f32_i4 v8, v0", |lane| {
        F32.want(Integer::of("i4").value(lane.a) as f64 / 16.0)
    });

    suite.values = Values::Floats(F32);
    for format in ["i16", "u16"] {
        suite.add(1, &format!("v_cvt_pk_{format}_f32 v8, v0, v2"), move |lane| {
            let [low, high, _] = F32.inputs(lane).map(|x| to_integer(format, x));
            high << 16 | low
        });
    }
    suite.add(1, "v_cvt_pk_f16_f32 v8, v0, v2", |lane| {
        let [low, high, _] = F32.inputs(lane).map(|x| F16.encode(x));
        Want::Floats(F16, (high << 16 | low).into())
    });
    suite.add(1, "v_cvt_pk_bf16_f32 v8, v0, v2", |lane| match F32.inputs(lane).map(to_bf16) {
        [Some(low), Some(high), _] => Want::Bits((high << 16 | low).into()),
        _ => Want::Anything,
    });
    suite.add(1, "v_cvt_f32_bf16 v8, v0", |lane| F32.want(F32.value(lane.a << 16)));
    suite.add(1, "v_cvt_flr_i32_f32 v8, v0", |lane| to_integer("i32", F32.value(lane.a).floor()));
    suite.add(1, "v_cvt_rpi_i32_f32 v8, v0", |lane| {
        to_integer("i32", F32.round(F32.value(lane.a) + 0.5).floor())
    });
    suite.add(1, "v_cvt_pk_u8_f32 v8, v0, v2, v4", |lane| {
        let mut bytes = (lane.c as u32).to_le_bytes();
        bytes[lane.b as usize & 3] = F32.value(lane.a).round_ties_even() as u8;
        u32::from_le_bytes(bytes)
    });
}
