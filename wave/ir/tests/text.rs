//! The text form, and the verifier that stands behind it.

use wave_ir::{Function, passes};

fn error(body: &str) -> String {
    format!("wave 32\nstart:\n{body}").parse::<Function>().unwrap_err().to_string()
}

#[test]
fn broken_functions_are_refused_with_the_rule_they_break() {
    let cases = [
        ("x: b32 = frobnicate\n exit", "line 3: cannot read `x: b32 = frobnicate`"),
        ("x: b32 = add y, y\n exit", "line 3: cannot read `x: b32 = add y, y`"),
        ("x: b32 = 1\n x: b32 = 2\n exit", "line 4: cannot read `x: b32 = 2`"),
        ("x: b32 = add y, y\n y: b32 = 1\n exit", "v0 uses v1, which is not available there"),
        ("x: b32 = 1\n y: b64 = add x, x\n exit", "v1 has the wrong types"),
        ("x: b32 = lane_id\n y: bool = lane_bit x\n exit", "v1 needs v0 to be uniform"),
        (
            "x: b32 = 1\n branch x, next, next\n next:\n exit",
            "b0 ends on v0, which has the wrong type",
        ),
        (
            "x: b32 = lane_id\n switch x, next\n next:\n exit",
            "b0 switches on v0, which is not uniform",
        ),
        ("jump start", "b0 cannot go to b0"),
        ("exit\n lost:\n exit", "b1 is not reached from an earlier block"),
        (
            "x: b32 = 1\n jump next\n next:\n y: b32 = phi x, x\n exit",
            "v1 needs one operand for each predecessor",
        ),
    ];
    for (body, expected) in cases {
        assert_eq!(error(body), expected);
    }
}

/// The example of `docs/ir.md`, before and after the passes.
#[test]
fn the_manuals_example_is_what_the_passes_give() {
    let manual = include_str!("../../../docs/ir.md");
    let examples: Vec<_> =
        manual.split("```").filter_map(|block| block.strip_prefix("text\n")).collect();
    let [before, after] = examples[..] else { panic!("the manual has two listings") };
    assert_eq!(passes::optimise(before.parse().unwrap()).to_string(), after);
}
