//! Packed arithmetic, mixed precision and dot products.

use wave_decode::{Isa, Opcode};

use crate::number::Float::{F16, F32};
use crate::number::{Integer, to_bf16};
use crate::suite::{Lane, Suite, Want, instruction};
use crate::values::Values;
use crate::{float, integer};

/// A modifier with a bit for each source, such as `op_sel:[1,0]`.
fn flags(name: &str, bits: u32, sources: usize) -> String {
    let list: Vec<_> = (0..sources).map(|i| (bits >> i & 1).to_string()).collect();
    format!(" {name}:[{}]", list.join(","))
}

/// The element of each source that `select` picks, with its sign flipped as `negate` says.
fn elements(lane: Lane<'_>, bits: u32, select: u32, negate: u32) -> [u64; 3] {
    let sources = [lane.a, lane.b, lane.c];
    std::array::from_fn(|i| {
        sources[i] >> (bits * (select >> i & 1)) ^ u64::from(negate >> i & 1) << (bits - 1)
    })
}

fn floats(suite: &mut Suite) {
    for (float, &(stem, sources, model)) in
        [F16, F32].into_iter().flat_map(|float| float::OPERATIONS.iter().map(move |op| (float, op)))
    {
        let (name, bits) = (format!("v_pk_{stem}_f{}", float.bits()), float.bits());
        suite.values = Values::Floats(float);
        for modifiers @ [low, high, neg_lo, neg_hi] in [[0, 7, 0, 0], [5, 2, 1, 6], [2, 1, 6, 1]] {
            let names = ["op_sel", "op_sel_hi", "neg_lo", "neg_hi"];
            let text: String = names
                .iter()
                .zip(modifiers)
                .map(|(name, bits)| flags(name, bits, sources))
                .collect();
            if Opcode::from_name(&name).is_some() {
                suite.add(
                    bits / 16,
                    &(instruction(&name, 2 * bits, sources) + &text),
                    move |lane| {
                        let half = |select, negate| {
                            float.encode(model(
                                float,
                                elements(lane, bits, select, negate).map(|x| float.value(x)),
                            ))
                        };
                        Want::Floats(float, (half(high, neg_hi) << bits | half(low, neg_lo)).into())
                    },
                );
            }
        }
    }
    suite.values = Values::Floats(F32);
    for select in 0..4 {
        let code = instruction("v_pk_mov_b32", 64, 2) + &flags("op_sel", select, 2);
        suite.add(2, &code, move |lane| {
            let [low, high, _] = elements(lane, 32, select, 0);
            high << 32 | low & 0xffff_ffff
        });
    }
    suite.add(2, "v_pk_mul_f32 v[8:9], v[0:1], 2.0 op_sel_hi:[1,0]", |lane| {
        let [low, high] = [0, 32].map(|at| F32.encode(2.0 * F32.value(lane.a >> at)));
        Want::Floats(F32, (high << 32 | low).into())
    });

    suite.values = Values::Floats(F16);
    let is_later = suite.target.generation() >= 11;
    let mut halves = |code: &str, model: fn([f64; 3], usize) -> f64| {
        suite.add(1, code, move |lane| {
            let sources = |at| [lane.a, lane.b, lane.old as u64].map(|word| F16.value(word >> at));
            let [low, high] = [0, 1].map(|i| F16.encode(model(sources(16 * i), i)));
            Want::Floats(F16, (high << 16 | low).into())
        });
    };
    halves("v_pk_fmac_f16 v8, v0, v2", |[x, y, old], _| x.mul_add(y, old));
    halves("v_pk_add_f16 v8, v0, v2 clamp", |[x, y, _], _| crate::modifiers::clamp(x + y));
    if is_later {
        // LLVM makes an inline constant of it.
        halves("v_pk_fmac_f16 v8, 0x40004000, v2", |[_, y, old], _| y.mul_add(2.0, old));
    }
    // Otherwise an inline constant fills the lower half only.
    halves("v_pk_add_f16 v8, v0, 1.0", |[x, ..], i| x + [1.0, 0.0][i]);
    halves("v_pk_add_f16 v8, v0, 1.0 op_sel_hi:[1,0]", |[x, ..], _| x + 1.0);
    suite.add(1, "v_pack_b32_f16 v8, v0, -v2 op_sel:[1,0,0]", |lane| {
        Want::Floats(F16, ((lane.b ^ 0x8000) << 16 | lane.a >> 16 & 0xffff).into())
    });
}

fn integers(suite: &mut Suite) {
    suite.values = Values::Integers(16);
    for (format, &(stem, sources, model)) in ["i16", "u16", "b16"]
        .into_iter()
        .flat_map(|format| integer::OPERATIONS.iter().map(move |op| (format, op)))
    {
        let (name, integer) = (format!("v_pk_{stem}_{format}"), Integer::of(format));
        for (low, high, clamp) in [(0, 7, false), (5, 2, integer::SATURATING.contains(&stem))] {
            let code = instruction(&name, 32, sources)
                + &flags("op_sel", low, sources)
                + &flags("op_sel_hi", high, sources)
                + if clamp { " clamp" } else { "" };
            if Opcode::from_name(&name).is_some() {
                suite.add(1, &code, move |lane| {
                    let half = |select| {
                        let exact =
                            model(elements(lane, 16, select, 0).map(|x| integer.value(x)), 16);
                        integer.wrap(if clamp { integer.saturate(exact) } else { exact })
                    };
                    half(high) << 16 | half(low)
                });
            }
        }
    }
    // An inline integer is extended to 32 bits before it is split.
    suite.add(1, "v_pk_add_u16 v8, v0, -3", |lane| {
        lane.a.wrapping_sub(0x1_0000) & 0xffff_0000 | lane.a.wrapping_sub(3) & 0xffff
    });
}

fn mixed(suite: &mut Suite) {
    let step = if suite.target.isa == Isa::Gfx900 { "mad" } else { "fma" };
    for (halves, select) in [(0, 0), (7, 2), (3, 1), (4, 4)] {
        suite.values = Values::Floats(if halves == 0 { F32 } else { F16 });
        let modifiers = flags("op_sel", select, 3) + &flags("op_sel_hi", halves, 3);
        let sum = move |lane: Lane<'_>| {
            let elements = elements(lane, 16, select, 0);
            let [x, y, z] =
                [0, 1, 2].map(|i| if halves >> i & 1 == 0 { F32 } else { F16 }.value(elements[i]));
            if step == "fma" { F32.fma(-x, y.abs(), z) } else { float::mad(F32, [-x, y.abs(), z]) }
        };
        let code = |name| format!("v_{step}_{name} v8, -v0, |v2|, v4{modifiers}");
        suite.add(1, &code("mix_f32"), move |lane| F32.want(sum(lane)));
        suite.add(1, &code("mixlo_f16"), move |lane| F16.want_in(lane, true, sum(lane)));
        suite.add(1, &code("mixhi_f16"), move |lane| {
            Want::Floats(F16, u128::from(F16.encode(sum(lane))) << 16 | lane.old & 0xffff)
        });
    }
}

fn dot_products(suite: &mut Suite) {
    // The manuals do not say how the sum rounds, so the terms are kept small enough to add exactly.
    suite.values = Values::Floats(F16);
    let setup = "v_and_b32 v24, 0xc380c380, v0; v_or_b32 v24, 0x40004000, v24
        v_and_b32 v25, 0xc380c380, v2; v_or_b32 v25, 0x40004000, v25; v_cvt_f32_ubyte0 v8, v4";
    for code in [
        "v_dot2_f32_f16 v8, v24, v25, v8",
        "v_dot2_f32_f16 v8, v24, v25, v8 clamp",
        "v_dot2c_f32_f16 v8, v24, v25",
    ] {
        suite.add(1, &format!("{setup}; {code}"), |lane| {
            let factor = |word: u64, at: u32| F16.value(word >> at & 0xc380 | 0x4000);
            let [low, high] = [0, 16].map(|at| factor(lane.a, at) * factor(lane.b, at));
            F32.want(low + high + f64::from(lane.c as u8))
        });
    }

    let sum = |lane: Lane<'_>, read: fn(u64) -> f64| {
        let [low, high] = [0, 16].map(|at| read(lane.a >> at) * read(lane.b >> at));
        low + high + f64::from(lane.c as u8)
    };
    let bf16 = |word| F32.value((word & 0x8070 | 0x4000) << 16);
    let brain_setup = setup.replace("c380", "8070");
    for code in ["v_dot2_f32_bf16 v8, v24, v25, v8", "v_dot2c_f32_bf16 v8, v24, v25"] {
        suite.add(1, &format!("{brain_setup}; {code}"), move |lane| F32.want(sum(lane, bf16)));
    }
    let code =
        format!("{brain_setup}; v_lshrrev_b32 v8, 16, v8; v_dot2_bf16_bf16 v8, v24, v25, v8");
    suite.add(1, &code, move |lane| to_bf16(sum(lane, bf16)).unwrap());
    let code = format!(
        "{setup}; v_cvt_f16_f32 v26, v8; v_mov_b32 v8, 0; v_dot2_f16_f16 v8, v24, v25, v26"
    );
    suite.add(1, &code, move |lane| F16.want(sum(lane, |word| F16.value(word & 0xc380 | 0x4000))));

    suite.values = Values::Integers(32);
    for (count, signs) in [(4, [0, 1]), (4, [1, 0]), (8, [0, 1]), (8, [1, 0])] {
        let (bits, [first, second]) = (32 / count, signs);
        suite.add(
            1,
            &format!("v_dot{count}_i32_iu{bits} v8, v0, v2, v4 neg_lo:[{first},{second},0] clamp"),
            move |lane| {
                let factor = |word: u64, sign, i: u32| {
                    Integer { signed: sign == 1, bits }.value(word >> (i * bits))
                };
                let dot: i128 =
                    (0..count).map(|i| factor(lane.a, first, i) * factor(lane.b, second, i)).sum();
                Integer::of("i32").saturate(dot + i128::from(lane.c as i32)) as u32
            },
        );
    }
    for (count, letter) in [2, 4, 8].into_iter().flat_map(|count| [(count, 'i'), (count, 'u')]) {
        let formats = format!("{letter}32_{letter}{}", 32 / count);
        let (element, total) =
            (Integer::of(&formats), Integer { bits: 32, ..Integer::of(&formats) });
        let dot = move |lane: Lane<'_>, addend| {
            let product = |i| {
                element.value(lane.a >> (i * element.bits))
                    * element.value(lane.b >> (i * element.bits))
            };
            (0..count).map(product).sum::<i128>() + total.value(addend)
        };
        // From gfx11 on, LLVM takes the name for one in which a modifier gives the signs.
        let signs =
            if element.signed && suite.target.generation() >= 11 { " neg_lo:[1,1,0]" } else { "" };
        let code = format!("v_dot{count}_{formats} v8, v0, v2, v4{signs}");
        suite.add(1, &code, move |lane| dot(lane, lane.c) as u32);
        suite.add(1, &(code + " clamp"), move |lane| total.saturate(dot(lane, lane.c)) as u32);
        if element.signed {
            let code = format!("v_dot{count}c_{formats} v8, v0, v2");
            suite.add(1, &code, move |lane| dot(lane, lane.old as u64) as u32);
        }
    }
}

pub fn cases(suite: &mut Suite) {
    floats(suite);
    integers(suite);
    mixed(suite);
    dot_products(suite);
}
