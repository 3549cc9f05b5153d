//! Float arithmetic.

use std::f64::consts::TAU;

use crate::number::Float::{self, F16, F32, F64};
use crate::number::{Integer, magnitude, max, min, power};
use crate::suite::{Mode, Suite, Want, instruction, register};
use crate::values::Values;

type Model = fn(Float, [f64; 3]) -> f64;

/// A name without its format, the number of sources, and the result before it is rounded.
pub const OPERATIONS: &[(&str, usize, Model)] = &[
    ("add", 2, |_, [x, y, _]| x + y),
    ("sub", 2, |_, [x, y, _]| x - y),
    ("subrev", 2, |_, [x, y, _]| y - x),
    ("mul", 2, |_, [x, y, _]| x * y),
    ("fma", 3, |float, [x, y, z]| float.fma(x, y, z)),
    ("mad", 3, |float, sources| mad(float, sources)),
    ("min", 2, |_, [x, y, _]| min(x, y)),
    ("max", 2, |_, [x, y, _]| max(x, y)),
    ("min3", 3, |_, [x, y, z]| min(min(x, y), z)),
    ("max3", 3, |_, [x, y, z]| max(max(x, y), z)),
    ("med3", 3, |_, mut all @ [x, y, z]| {
        all.sort_by(f64::total_cmp);
        if all.iter().any(|x| x.is_nan()) { min(min(x, y), z) } else { all[1] }
    }),
    ("minmax", 3, |_, [x, y, z]| max(min(x, y), z)),
    ("maxmin", 3, |_, [x, y, z]| min(max(x, y), z)),
    ("minimum", 2, |_, [x, y, _]| minimum(x, y)),
    ("maximum", 2, |_, [x, y, _]| -minimum(-x, -y)),
    ("minimum3", 3, |_, [x, y, z]| minimum(minimum(x, y), z)),
    ("maximum3", 3, |_, [x, y, z]| -minimum(minimum(-x, -y), -z)),
    ("minimummaximum", 3, |_, [x, y, z]| -minimum(-minimum(x, y), -z)),
    ("maximumminimum", 3, |_, [x, y, z]| minimum(-minimum(-x, -y), z)),
    ("cubeid", 3, |_, direction| cube(direction)[0]),
    ("cubesc", 3, |_, direction| cube(direction)[1]),
    ("cubetc", 3, |_, direction| cube(direction)[2]),
    ("cubema", 3, |_, direction| cube(direction)[3]),
    ("floor", 1, |_, [x, ..]| x.floor()),
    ("ceil", 1, |_, [x, ..]| x.ceil()),
    ("trunc", 1, |_, [x, ..]| x.trunc()),
    ("rndne", 1, |_, [x, ..]| x.round_ties_even()),
    ("fract", 1, |float, [x, ..]| (x - x.floor()).clamp(0.0, float.value(float.encode(1.0) - 1))),
    ("frexp_mant", 1, |_, [x, ..]| ldexp(x, -frexp_exponent(x))),
];

fn minimum(x: f64, y: f64) -> f64 {
    if x.is_nan() || y.is_nan() { f64::NAN } else { min(x, y) }
}

/// The face of a cubemap, the two coordinates on it, and twice the major axis.
fn cube([x, y, z]: [f64; 3]) -> [f64; 4] {
    match (z.abs() >= x.abs() && z.abs() >= y.abs(), y.abs() >= x.abs()) {
        (true, _) if z < 0.0 => [5.0, -x, -y, 2.0 * z],
        (true, _) => [4.0, x, -y, 2.0 * z],
        (_, true) if y < 0.0 => [3.0, x, -z, 2.0 * y],
        (_, true) => [2.0, x, z, 2.0 * y],
        _ if x < 0.0 => [1.0, z, -y, 2.0 * x],
        _ => [0.0, -z, -y, 2.0 * x],
    }
}

/// Rounds twice, and knows no denormals.
pub fn mad(float: Float, sources: [f64; 3]) -> f64 {
    let [x, y, z] = sources.map(|x| float.flush(x));
    float.flush(float.flush(x * y) + z)
}

fn frexp_exponent(x: f64) -> i32 {
    if x.is_finite() && x != 0.0 { magnitude(x) + 1 } else { 0 }
}

fn ldexp(x: f64, exponent: i32) -> f64 {
    unsafe extern "C" {
        safe fn scalbn(x: f64, exponent: i32) -> f64;
    }
    scalbn(x, exponent)
}

/// Adds an instruction whose result has the format of its sources, where the target has it.
fn add(
    suite: &mut Suite,
    float: Float,
    code: &str,
    keeps: bool,
    model: impl Fn([f64; 4]) -> f64 + 'static,
) {
    let (name, flush) = (code.split(' ').next().unwrap(), suite.mode.flush);
    if wave_decode::Opcode::from_name(name).is_some() {
        let stored = move |x| if flush { float.flush(x) } else { x };
        suite.add(float.words(), code, move |lane| {
            let sources =
                [lane.a, lane.b, lane.c, lane.old as u64].map(|bits| stored(float.value(bits)));
            float.want_in(lane, keeps, stored(model(sources)))
        });
    }
}

fn arithmetic(suite: &mut Suite, float: Float) {
    let (bits, gfx10) = (float.bits(), !suite.target.is_gfx9());
    let code = |name: &str, sources| instruction(&format!("v_{name}_f{bits}"), bits, sources);
    for &(name, sources, model) in OPERATIONS {
        let keeps = gfx10 || sources == 3;
        add(suite, float, &code(name, sources), keeps, move |[x, y, z, _]| model(float, [x, y, z]));
    }
    let fused: Model = |float, [x, y, z]| float.fma(x, y, z);
    for (name, accumulating, model) in [("fma", "fmac", fused), ("mad", "mac", mad)] {
        add(suite, float, &code(accumulating, 2), true, move |[x, y, _, old]| {
            model(float, [x, y, old])
        });
        let (literal, k) = (float.encode(3.25), 3.25);
        let with_addend = format!("v_{name}ak_f{bits} v8, v0, v2, {literal:#x}");
        add(suite, float, &with_addend, true, move |[x, y, ..]| model(float, [x, y, k]));
        let with_factor = format!("v_{name}mk_f{bits} v8, v0, {literal:#x}, v2");
        add(suite, float, &with_factor, true, move |[x, y, ..]| model(float, [x, k, y]));

        // For singles, zero times anything is zero. For halves, the rest of the register is cleared.
        let legacy = move |x, y, z| {
            model(
                float,
                if float == F32 && (x == 0.0 || y == 0.0) { [0.0, 0.0, z] } else { [x, y, z] },
            )
        };
        add(suite, float, &code(&format!("{name}_legacy"), 3), false, move |[x, y, z, _]| {
            legacy(x, y, z)
        });
        add(
            suite,
            float,
            &code(&format!("{accumulating}_legacy"), 2),
            false,
            move |[x, y, _, old]| legacy(x, y, old),
        );
    }
    add(suite, float, &code("mul_legacy", 2), false, |[x, y, ..]| {
        if x == 0.0 || y == 0.0 { 0.0 } else { x * y }
    });
    for (name, keeps) in [("div_fixup", true), ("div_fixup_legacy", false)] {
        add(suite, float, &code(name, 3), keeps, move |[estimate, y, x, _]| {
            // The estimate of a half comes from singles, and is trusted to overflow or vanish by itself.
            let quotient = if float == F16 { x / y } else { float.round(x / y) };
            if quotient.is_finite() && quotient != 0.0 {
                estimate.copysign(quotient)
            } else {
                quotient
            }
        });
    }
}

fn exponents(suite: &mut Suite, float: Float) {
    let (bits, gfx10) = (float.bits(), !suite.target.is_gfx9());
    let [result, x] = [8, 0].map(|first| register('v', first, bits));
    let code = format!("v_frexp_exp_i{}_f{bits} v8, {x}", bits.min(32));
    suite.add(1, &code, move |lane| match frexp_exponent(float.value(lane.a)) {
        exponent if float != F16 => exponent as u32,
        exponent if gfx10 => lane.keeping_high(exponent as u64),
        exponent => (exponent as u16).into(),
    });
    let mut scale = |setup: &str, exponent: Box<dyn Fn(u64) -> i128>| {
        let code = format!("{setup}; v_ldexp_f{bits} {result}, {x}, v24");
        suite.add(float.words(), &code, move |lane| {
            float.want_in(lane, gfx10, ldexp(float.value(lane.a), exponent(lane.c) as i32))
        });
    };
    scale(
        "v_mov_b32 v24, v4",
        Box::new(move |c| Integer { signed: true, bits: bits.min(32) }.value(c)),
    );
    let width = float.bias().ilog2() + 4;
    let exponent = Integer { signed: true, bits: width };
    scale(&format!("v_bfe_i32 v24, v4, 0, {width}"), Box::new(move |c| exponent.value(c)));
    scale("v_and_b32 v24, 63, v4", Box::new(|c| (c & 63).into()));
    scale("v_mov_b32 v24, -3", Box::new(|_| -3));
    scale(
        "v_and_b32 v24, 1, v4; v_cmp_eq_u32 $vcc, 0, v24; v_cndmask_b32_e64 v24, -16, 32, $vcc",
        Box::new(|c| if c & 1 == 0 { 32 } else { -16 }),
    );
}

/// The sequence that compilers emit to divide `a` by `b`, with `extra` code before its last step.
pub fn division_sequence(float: Float, flush: bool, extra: &str) -> String {
    let bits = float.bits();
    let [out, x, y, d, n, r, e, q] =
        [8, 0, 2, 24, 26, 28, 30, 32].map(|first| register('v', first, bits));
    let refine = format!("v_fma_f{bits} {e}, -{d}, {r}, 1.0; v_fma_f{bits} {r}, {e}, {r}, {r};");
    let refine = refine.repeat(float.words() as usize);
    let denormals = |mode| match flush {
        true => format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {mode}"),
        false => String::new(),
    };
    let residual = format!("v_fma_f{bits} {e}, -{d}, {q}, {n}");
    let correct = if float == F32 {
        format!("v_fma_f32 {q}, {e}, {r}, {q}; {residual}")
    } else {
        String::new()
    };
    format!(
            "v_div_scale_f{bits} {d}, $mask, {y}, {y}, {x}; v_div_scale_f{bits} {n}, $vcc, {x}, {y}, {x}
            v_rcp_f{bits} {r}, {d}; {}; {refine} v_mul_f{bits} {q}, {n}, {r}; {residual}; {correct}; {}
            v_div_fmas_f{bits} {q}, {e}, {r}, {q}; {extra}; v_div_fixup_f{bits} {out}, {q}, {y}, {x}",
            denormals(3),
            denormals(0),
    )
}

/// The sequence as it is, and with its end hidden from the lifter by a multiplication by one.
fn division(suite: &mut Suite, float: Float) {
    let (bits, quotient) = (float.bits(), register('v', 32, float.bits()));
    for hide in [String::new(), format!("v_mul_f{bits} {quotient}, 1.0, {quotient}")] {
        add_quotient(suite, float, &division_sequence(float, suite.mode.flush, &hide));
    }
}

fn add_quotient(suite: &mut Suite, float: Float, code: &str) {
    let flush = suite.mode.flush;
    let stored = move |x| if flush { float.flush(x) } else { x };
    suite.add(float.words(), code, move |lane| {
        float.want(stored(stored(float.value(lane.a)) / stored(float.value(lane.b))))
    });
}

/// `sin(2 pi turns)`, exact at each quarter of a turn.
fn sine(turns: f64) -> f64 {
    let part = turns - turns.round();
    let size = part.abs().min(0.5 - part.abs());
    if turns == 0.0 { turns } else { (TAU * size).sin().copysign(part) }
}

fn transcendentals(suite: &mut Suite) {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 8] = [
        ("rcp", f64::recip),
        ("rcp_iflag", f64::recip),
        ("rsq", |x| x.sqrt().recip()),
        ("sqrt", f64::sqrt),
        ("exp", f64::exp2),
        ("log", f64::log2),
        ("sin", sine),
        ("cos", |turns| sine(0.25 - turns.fract().abs())),
    ];
    for (float, (name, function)) in
        Float::ALL.into_iter().flat_map(|float| functions.map(|f| (float, f)))
    {
        let opcode = format!("v_{name}_f{}", float.bits());
        if wave_decode::Opcode::from_name(&opcode).is_none() {
            continue;
        }
        suite.values = if float == F64 { Values::Floats(F64) } else { Values::Dense };
        let (is_periodic, gfx10) = (["sin", "cos"].contains(&name), !suite.target.is_gfx9());
        // Singles have no denormals here, in any mode.
        let flushes = float == F32 && !is_periodic;
        suite.add(float.words(), &instruction(&opcode, float.bits(), 1), move |lane| {
            let x = float.value(lane.a);
            let exact = function(if flushes { float.flush(x) } else { x });
            let stored = if flushes { float.flush(exact) } else { float.round(exact) };
            match stored {
                _ if !stored.is_finite()
                    || stored == exact && (x == 0.0 || x == 1.0 || exact.abs() == 1.0) =>
                {
                    float.want_in(lane, gfx10, stored)
                }
                _ if is_periodic => Want::Near(float, exact, power(-22).max(float.ulp(exact))),
                0.0 => float.want_in(lane, gfx10, stored),
                _ => Want::Near(float, exact, float.ulp(exact)),
            }
        });
    }
}

/// The bits of 2 / pi after the point, by long division.
fn two_over_pi(count: usize) -> Vec<bool> {
    // Fixed-point numbers, most significant word first. The first word is the whole part.
    let words = count / 32 + 3;
    let mut half_pi = vec![0u64; words];
    // pi / 2 = 1 + 1/3 (1 + 2/5 (1 + 3/7 (...))), which gains a bit with each term.
    for k in (1..32 * words as u64).rev() {
        half_pi[0] += 1;
        scale(&mut half_pi, k, 2 * k + 1);
    }
    half_pi[0] += 1;
    let mut rest = vec![0; words];
    rest[0] = 1;
    let next_bit = |_| {
        scale(&mut rest, 2, 1);
        let fits = rest >= half_pi;
        let mut borrow = 0;
        for (word, part) in rest.iter_mut().zip(&half_pi).rev().filter(|_| fits) {
            let difference = word.wrapping_sub(part + borrow);
            (*word, borrow) = (difference & 0xffff_ffff, difference >> 63);
        }
        fits
    };
    (0..count).map(next_bit).collect()
}

fn scale(number: &mut [u64], factor: u64, divisor: u64) {
    let mut carry = 0;
    for word in number.iter_mut().rev() {
        let product = *word * factor + carry;
        (*word, carry) = (product & 0xffff_ffff, product >> 32);
    }
    for word in number {
        let dividend = carry << 32 | *word;
        (*word, carry) = (dividend / divisor, dividend % divisor);
    }
}

fn range_reduction(suite: &mut Suite) {
    suite.values = Values::Floats(F64);
    for (operand, segment) in [("0", Some(0)), ("2", Some(2)), ("v4", None)] {
        let table = two_over_pi(1201);
        suite.add(2, &format!("v_trig_preop_f64 v[8:9], v[0:1], {operand}"), move |lane| {
            let exponent = (lane.a >> 52 & 0x7ff) as usize;
            let shift =
                53 * segment.unwrap_or(lane.c as usize & 31) + exponent.saturating_sub(1077);
            let digits = (shift..shift + 53)
                .fold(0, |sum, i| 2 * sum + u64::from(table.get(i) == Some(&true)));
            let result =
                ldexp(digits as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - shift as i32);
            // The library never asks for a segment that is a denormal.
            if result != 0.0 && result < power(-1022) { Want::Anything } else { F64.want(result) }
        });
    }
}

/// The scalar unit's float instructions, and the vector unit's that have a scalar result. Each is checked against the vector
/// instruction of the same name.
fn on_scalars(suite: &mut Suite) {
    let binary = "add sub mul min max minimum maximum fmac"
        .split(' ')
        .map(|stem| (format!("s_{stem}"), stem, 2));
    let unary = "floor ceil trunc rndne".split(' ').map(|stem| (format!("s_{stem}"), stem, 1));
    let transcendental =
        "exp log rcp rsq sqrt".split(' ').map(|stem| (format!("v_s_{stem}"), stem, 1));
    let mut pairs = Vec::new();
    for ((scalar, stem, count), float) in
        binary.chain(unary).chain(transcendental).flat_map(|op| [(op.clone(), F16), (op, F32)])
    {
        let (bits, sources) = (float.bits(), ["s20", "s20, s22"][count - 1]);
        pairs.push((
            float,
            format!("{scalar}_f{bits} s42, {sources}"),
            format!("v_{stem}_f{bits}_e64 v24, {sources}"),
        ));
    }
    for (name, from) in [
        ("f16_f32", F32),
        ("f32_f16", F16),
        ("f32_i32", F32),
        ("f32_u32", F32),
        ("i32_f32", F32),
        ("u32_f32", F32),
    ] {
        pairs.push((from, format!("s_cvt_{name} s42, s20"), format!("v_cvt_{name} v24, s20")));
    }
    for (scalar, vector) in [
        ("s_fmaak_f32 s42, s20, s22, 3.25", "v_fma_f32 v24, s20, v2, 3.25"),
        ("s_fmamk_f32 s42, s20, 3.25, s22", "v_fma_f32 v24, s20, 3.25, v2"),
        ("s_cvt_hi_f32_f16 s42, s20", "v_lshrrev_b32 v24, 16, s20; v_cvt_f32_f16 v24, v24"),
        ("s_cvt_pk_rtz_f16_f32 s42, s20, s22", "v_cvt_pk_rtz_f16_f32 v24, s20, s22"),
    ] {
        pairs.push((F32, scalar.into(), vector.into()));
    }
    for (relation, float) in "lt eq le gt lg ge o u nge nlg ngt nle neq nlt"
        .split(' ')
        .flat_map(|name| [(name, F16), (name, F32)])
    {
        let name = format!("cmp_{relation}_f{}", float.bits());
        pairs.push((
            float,
            format!("s_{name} s20, s22; s_cselect_b32 s42, 1, 0"),
            format!("v_{name} $mask, s20, s22; v_cndmask_b32_e64 v24, 0, 1, $mask"),
        ));
    }
    for (float, scalar, vector) in pairs {
        suite.values = Values::Scalars(float.bits());
        let before = "s_and_b32 s42, s24, 0xffff; v_mov_b32 v24, s42";
        suite.add_staged(
            1,
            [before, &scalar, &format!("{vector}; v_xor_b32 v8, s42, v24")],
            |_| 0u32,
        );
    }
}

pub fn cases(suite: &mut Suite) {
    for float in Float::ALL {
        suite.values = Values::Floats(float);
        for mode in [Mode::FLUSH, Mode::DEFAULT] {
            suite.mode = mode;
            arithmetic(suite, float);
            if float == F32 || float == F64 && !mode.flush {
                division(suite, float);
            }
        }
        exponents(suite, float);
    }
    transcendentals(suite);
    range_reduction(suite);
    on_scalars(suite);
}
