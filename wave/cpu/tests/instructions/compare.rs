//! Vector comparisons.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::num::FpCategory;

use crate::number::{Float, Integer, power};
use crate::suite::{Lane, Suite, register};
use crate::values::Values;

/// In the order of their opcodes, whose bits say whether less, equal, greater and unordered count as true.
const FLOAT_RELATIONS: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";
const INTEGER_RELATIONS: &str = "f lt eq le gt ne ge t";

fn holds(relation: usize, order: Option<Ordering>) -> bool {
    let bit = [Some(Less), Some(Equal), Some(Greater), None].iter().position(|&kind| kind == order);
    relation >> bit.unwrap() & 1 != 0
}

/// Adds `v_cmp` and `v_cmpx`, with bit 0 of the result for the mask of one and bit 1 for EXEC after the other.
fn add(suite: &mut Suite, name: &str, sources: &str, model: impl Fn(Lane<'_>) -> bool + 'static) {
    let mask = if suite.target.is_gfx9() { "$mask, " } else { "" };
    let code =
        format!("v_cmp_{name} $vcc, {sources}; v_cmpx_{name} {mask}{sources}; v_mov_b32 v24, 2");
    let after = "v_cndmask_b32_e64 v8, 0, 1, $vcc; v_or_b32 v8, v8, v24";
    suite.add_staged(1, ["v_mov_b32 v24, 0", &code, after], move |lane| {
        3 * u32::from(lane.on && model(lane))
    });
}

fn class(float: Float, bits: u64) -> u32 {
    let x = float.value(bits);
    let from_zero = match x.classify() {
        FpCategory::Nan => return (bits >> (float.fraction_bits() - 1) & 1) as u32,
        FpCategory::Zero => 0,
        FpCategory::Infinite => 3,
        _ if x.abs() < power(1 - float.bias()) => 1,
        _ => 2,
    };
    if x.is_sign_negative() { 5 - from_zero } else { 6 + from_zero }
}

pub fn cases(suite: &mut Suite) {
    let sources = |bits| format!("{}, {}", register('v', 0, bits), register('v', 2, bits));
    for float in Float::ALL {
        let bits = float.bits();
        suite.values = Values::Floats(float);
        for (relation, name) in FLOAT_RELATIONS.split(' ').enumerate() {
            add(suite, &format!("{name}_f{bits}"), &sources(bits), move |lane| {
                holds(relation, float.value(lane.a).partial_cmp(&float.value(lane.b)))
            });
        }
        let (name, x) = (format!("class_f{bits}"), register('v', 0, bits));
        add(suite, &name, &format!("{x}, v4"), move |lane| lane.c >> class(float, lane.a) & 1 != 0);
        for classes in [3, 0x60, 0x90, 0x1f8, 0x204, 0x260, 0x2a9] {
            let code = format!(
                "v_mov_b32 v24, {classes}; v_cmp_{name} $mask, -{x}, v24; v_cndmask_b32_e64 v8, 0, 1, $mask"
            );
            suite.add(1, &code, move |lane| {
                classes >> class(float, lane.a ^ 1 << (bits - 1)) & 1u32
            });
        }
    }
    for format in ["i16", "u16", "i32", "u32", "i64", "u64"] {
        let integer = Integer::of(format);
        suite.values = Values::Integers(integer.bits);
        for (relation, name) in INTEGER_RELATIONS.split(' ').enumerate() {
            add(suite, &format!("{name}_{format}"), &sources(integer.bits), move |lane| {
                holds(relation, Some(integer.value(lane.a).cmp(&integer.value(lane.b))))
            });
        }
    }
}
