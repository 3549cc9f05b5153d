//! Instructions that look at other lanes.

use crate::suite::{Lane, Suite, Want};

/// The lane that a lane reads, if there is one.
type Pattern = fn(usize) -> Option<usize>;

/// Lane `id`'s `v0`, if the lane is on.
fn sent(lane: Lane<'_>, id: usize) -> Option<u64> {
    Some(lane.wave.lane(id)).filter(|other| other.on).map(|other| other.a)
}

fn dpp(suite: &mut Suite) {
    const SHARED: &[(&str, Pattern)] = &[
        ("quad_perm:[2,0,3,3]", |i| Some(i / 4 * 4 + [2, 0, 3, 3][i % 4])),
        ("row_shl:3", |i| (i % 16 + 3 < 16).then_some(i + 3)),
        ("row_shr:5", |i| (i % 16 >= 5).then(|| i - 5)),
        ("row_ror:6", |i| Some(i / 16 * 16 + (i + 10) % 16)),
        ("row_mirror", |i| Some(i / 16 * 16 + 15 - i % 16)),
        ("row_half_mirror", |i| Some(i / 8 * 8 + 7 - i % 8)),
    ];
    const GFX9: &[(&str, Pattern)] = &[
        ("wave_shl:1", |i| (i < 63).then_some(i + 1)),
        ("wave_shr:1", |i| i.checked_sub(1)),
        ("wave_rol:1", |i| Some((i + 1) % 64)),
        ("wave_ror:1", |i| Some((i + 63) % 64)),
        ("row_bcast:15", |i| (i / 16 * 16).checked_sub(1)),
        ("row_bcast:31", |i| (i >= 32).then_some(31)),
        ("row_newbcast:9", |i| Some(i / 16 * 16 + 9)),
    ];
    const GFX10: &[(&str, Pattern)] =
        &[("row_share:9", |i| Some(i / 16 * 16 + 9)), ("row_xmask:5", |i| Some(i ^ 5))];
    let gfx9 = suite.target.is_gfx9();
    for &(control, pattern) in SHARED.iter().chain(if gfx9 { GFX9 } else { GFX10 }) {
        for (rows, banks, flags) in
            [(15, 15, ""), (15, 15, "bound_ctrl:1"), (0b1010, 0b0111, ""), (15, 15, "fi:1")]
        {
            if gfx9 && flags == "fi:1"
                || control.contains("newbcast") && !suite.target.isa.is_cdna2_or_later()
            {
                continue;
            }
            let operation = if suite.target.generation() >= 11 && rows == 15 {
                "v_xor3_b32_e64_dpp v8, v0, v2, 0"
            } else {
                "v_xor_b32_dpp v8, v0, v2"
            };
            let code = format!("{operation} {control} row_mask:{rows} bank_mask:{banks} {flags}");
            suite.add(1, &code, move |lane| {
                let source = pattern(lane.id).and_then(|id| match flags {
                    "fi:1" => Some(lane.wave.lane(id).a),
                    _ => sent(lane, id),
                });
                let source = source.or((flags == "bound_ctrl:1").then_some(0));
                let is_enabled = rows >> (lane.id / 16) & banks >> (lane.id / 4 % 4) & 1 != 0;
                source.filter(|_| is_enabled).map_or(lane.old as u64, |source| source ^ lane.b)
            });
        }
    }
    if suite.target.isa.is_cdna2_or_later() {
        let code = "v_trunc_f64_dpp v[8:9], v[24:25] row_newbcast:1 row_mask:15 bank_mask:15";
        suite.add_staged(2, ["v_cvt_f64_u32 v[24:25], v0", code, ""], |lane| {
            let source = sent(lane, lane.id / 16 * 16 + 1).filter(|_| lane.on);
            source.map_or(lane.old as u64, |word| f64::from(word as u32).to_bits())
        });
    } else if !gfx9 {
        let source = |i: usize| i / 8 * 8 + [7, 0, 0, 5, 1, 2, 6, 3][i % 8];
        let code = "v_mov_b32_dpp v8, v0 dpp8:[7,0,0,5,1,2,6,3]";
        suite.add(1, code, move |lane| sent(lane, source(lane.id)).unwrap_or(0));
        suite.add(1, &code.replace("_dpp", "_e64_dpp"), move |lane| {
            sent(lane, source(lane.id)).unwrap_or(0)
        });
        suite.add(1, &format!("{code} fi:1"), move |lane| lane.wave.lane(source(lane.id)).a);
    }
}

fn permutations(suite: &mut Suite) {
    for (name, other_row) in [("v_permlane16_b32", 0), ("v_permlanex16_b32", 16)] {
        for (inactive, zeroes) in [(0, 0), (1, 0), (0, 1)] {
            suite.add(
                1,
                &format!("{name} v8, v0, s22, s23 op_sel:[{inactive},{zeroes}]"),
                move |lane| {
                    let column = lane.wave.lane(0).b >> (4 * (lane.id % 16)) & 15;
                    let source =
                        lane.wave.lane(((lane.id / 16 * 16) ^ other_row) + column as usize);
                    match (source.on || inactive == 1, zeroes) {
                        (true, _) => source.a,
                        (false, 1) => 0,
                        (false, _) => lane.old as u64,
                    }
                },
            );
        }
    }

    for (name, other_row) in [("v_permlane16_var_b32", 0), ("v_permlanex16_var_b32", 16)] {
        suite.add(1, &format!("{name} v8, v0, v2 op_sel:[1,0]"), move |lane| {
            lane.wave.lane(((lane.id / 16 * 16) ^ other_row) + lane.b as usize % 16).a
        });
    }
    let lanes = suite.target.lanes;
    suite.add(1, "v_permlane64_b32 v8, v0", move |lane| {
        if lanes == 64 { lane.wave.lane(lane.id ^ 32).a } else { lane.old as u64 }
    });
    for size in [16, 32] {
        suite.add(2, &format!("v_permlane{size}_swap_b32 v8, v9"), move |lane| {
            let (own, other) = (lane.old as u64, lane.wave.lane(lane.id ^ size).old as u64);
            if lane.id & size == 0 {
                other << 32 | own & 0xffff_ffff
            } else {
                own >> 32 << 32 | other >> 32
            }
        });
    }

    type Swizzle = fn(usize) -> usize;
    let swizzles: [(u32, Swizzle); 8] = [
        (0x80b1, |i| i / 4 * 4 + [1, 0, 3, 2][i % 4]),
        (0x401f, |i| i ^ 16),
        (0x0c58, |i| (i & 0x18 | 2) ^ 3),
        (0xc060, |i| (i + 3) % 32),
        (0xc420, |i| (i + 31) % 32),
        (0xc038, |i| i / 8 * 8 + (i + 1) % 8),
        (0xe000, |i| usize::from((i as u8).reverse_bits() >> 3)),
        (0xe010, |i| usize::from((i as u8).reverse_bits() >> 4) | i & 16),
    ];
    for (offset, pattern) in swizzles {
        suite.add(1, &format!("ds_swizzle_b32 v8, v0 offset:{offset}"), move |lane| {
            sent(lane, lane.id / 32 * 32 + pattern(lane.id % 32)).unwrap_or(0)
        });
    }

    let span = if matches!(suite.target.generation(), 10 | 11) { 32 } else { lanes };
    let addressed =
        move |lane: Lane<'_>| lane.id / span * span + (lane.b as u32 as usize + 8) / 4 % span;
    suite.add(1, "ds_bpermute_b32 v8, v2, v0 offset:8", move |lane| {
        sent(lane, addressed(lane)).unwrap_or(0)
    });
    suite.add(1, "ds_bpermute_fi_b32 v8, v2, v0 offset:8", move |lane| {
        lane.wave.lane(addressed(lane)).a
    });
    suite.add(1, "ds_permute_b32 v8, v2, v0 offset:8", move |lane| {
        let senders = (0..lane.wave.inputs.len()).map(|id| lane.wave.lane(id));
        senders
            .rev()
            .find(|&sender| sender.on && addressed(sender) == lane.id)
            .map_or(0, |sender| sender.a)
    });
}

pub fn cases(suite: &mut Suite) {
    dpp(suite);
    permutations(suite);

    let lanes = suite.target.lanes;
    let named = move |lane: Lane<'_>| lane.wave.lane(0).b as usize % lanes;
    let copy = "v_mov_b32 v8, s42";
    suite.add_staged(1, ["", "v_readlane_b32 s42, v0, s22", copy], move |lane| {
        lane.wave.lane(named(lane)).a
    });
    suite.add_staged(1, ["", "v_readfirstlane_b32 s42, v0", copy], |lane| match lane.wave.exec {
        0 => Want::Anything,
        exec => Want::Bits(lane.wave.lane(exec.trailing_zeros() as usize).a.into()),
    });
    suite.add_staged(1, ["", "s_mov_b32 m0, s22; v_writelane_b32 v8, s20, m0", ""], move |lane| {
        if lane.id == named(lane) { lane.wave.lane(0).a } else { lane.old as u64 }
    });
    let spill =
        "v_writelane_b32 v24, s20, 3; v_writelane_b32 v24, s22, 4; v_readlane_b32 s42, v24, 3";
    suite.add_staged(1, ["", spill, copy], |lane| lane.wave.lane(0).a);

    for (name, at) in [("lo", 0), ("hi", 32)] {
        suite.add(1, &format!("v_mbcnt_{name}_u32_b32 v8, v0, v2"), move |lane| {
            let below = ((1u64 << lane.id) - 1) >> at;
            ((lane.a & below) as u32).count_ones().wrapping_add(lane.b as u32)
        });
    }
    suite.add(1, "v_mbcnt_lo_u32_b32 v8, -1, 0; v_mbcnt_hi_u32_b32 v8, -1, v8", |lane| {
        lane.id as u32
    });
}
