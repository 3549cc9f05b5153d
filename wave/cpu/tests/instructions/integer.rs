//! Vector integer arithmetic, bit operations and moves.

use wave_decode::Opcode;

use crate::number::Integer;
use crate::suite::{Suite, instruction};
use crate::values::Values;

type Model = fn([i128; 3], u32) -> i128;

/// A name without its format, the number of sources, and the exact result from the sources and their width.
pub const OPERATIONS: &[(&str, usize, Model)] = &[
    ("add", 2, |[x, y, _], _| x + y),
    ("sub", 2, |[x, y, _], _| x - y),
    ("subrev", 2, |[x, y, _], _| y - x),
    ("mad", 3, |[x, y, z], _| x * y + z),
    ("mul_lo", 2, |[x, y, _], _| x * y),
    ("mul_hi", 2, |[x, y, _], bits| (x * y) >> bits),
    ("min", 2, |[x, y, _], _| x.min(y)),
    ("max", 2, |[x, y, _], _| x.max(y)),
    ("min3", 3, |[x, y, z], _| x.min(y).min(z)),
    ("max3", 3, |[x, y, z], _| x.max(y).max(z)),
    ("minmax", 3, |[x, y, z], _| x.min(y).max(z)),
    ("maxmin", 3, |[x, y, z], _| x.max(y).min(z)),
    ("med3", 3, |[x, y, z], _| x + y + z - x.min(y).min(z) - x.max(y).max(z)),
    ("lshlrev", 2, |[count, x, _], bits| x << count.rem_euclid(bits.into())),
    ("lshrrev", 2, |[count, x, _], bits| x >> count.rem_euclid(bits.into())),
    ("ashrrev", 2, |[count, x, _], bits| x >> count.rem_euclid(bits.into())),
];

/// The operations that `clamp` makes saturate.
pub const SATURATING: [&str; 4] = ["add", "sub", "subrev", "mad"];

fn by_format(suite: &mut Suite) {
    for format in ["i16", "u16", "b16", "i32", "u32", "b32"] {
        let integer = Integer::of(format);
        suite.values = Values::Integers(integer.bits);
        for (&(stem, sources, model), infix) in
            OPERATIONS.iter().flat_map(|op| ["", "_nc", "_legacy"].map(|infix| (op, infix)))
        {
            let name = format!("v_{stem}{infix}_{format}");
            let is_newer =
                sources == 3 && infix.is_empty() || ["v_add_i16", "v_sub_i16"].contains(&&*name);
            let keeps = integer.bits == 16 && (is_newer || !suite.target.is_gfx9());
            for clamp in [false, true] {
                if Opcode::from_name(&name).is_none() || clamp && !SATURATING.contains(&stem) {
                    continue;
                }
                let code = instruction(&name, 32, sources) + if clamp { " clamp" } else { "" };
                suite.add(1, &code, move |lane| {
                    let exact = model(integer.inputs(lane), integer.bits);
                    let bits = integer.wrap(if clamp { integer.saturate(exact) } else { exact });
                    if keeps { lane.keeping_high(bits) } else { bits as u32 }
                });
            }
        }
    }
}

fn distances(x: u32, y: u32) -> [u32; 4] {
    std::array::from_fn(|i| x.to_le_bytes()[i].abs_diff(y.to_le_bytes()[i]).into())
}

fn permute([high, low, selectors]: [u32; 3]) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        byte @ 0..8 => bytes[byte],
        sign @ 8..12 => (bytes[2 * (sign - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

fn words(suite: &mut Suite) {
    type Model = fn([u32; 3]) -> u32;
    const OPERATIONS: &[(&str, usize, Model)] = &[
        ("mov_b32", 1, |[x, ..]| x),
        ("not_b32", 1, |[x, ..]| !x),
        ("bfrev_b32", 1, |[x, ..]| x.reverse_bits()),
        ("ffbh_u32", 1, |[x, ..]| (0..32).find(|i| x << i >> 31 != 0).unwrap_or(!0)),
        ("ffbh_i32", 1, |[x, ..]| (1..32).find(|i| x << i >> 31 != x >> 31).unwrap_or(!0)),
        ("ffbl_b32", 1, |[x, ..]| (0..32).find(|i| x >> i & 1 != 0).unwrap_or(!0)),
        ("sat_pk_u8_i16", 1, |[x, ..]| {
            let [low, high] = [x, x >> 16].map(|half| (half as i16).clamp(0, 255) as u32);
            high << 8 | low
        }),
        ("prng_b32", 1, |[x, ..]| x << 1 ^ if x >> 31 == 1 { 197 } else { 0 }),
        ("cvt_i32_i16", 1, |[x, ..]| x as i16 as u32),
        ("cvt_u32_u16", 1, |[x, ..]| x & 0xffff),
        ("and_b32", 2, |[x, y, _]| x & y),
        ("or_b32", 2, |[x, y, _]| x | y),
        ("xor_b32", 2, |[x, y, _]| x ^ y),
        ("xnor_b32", 2, |[x, y, _]| !(x ^ y)),
        ("bcnt_u32_b32", 2, |[x, y, _]| x.count_ones().wrapping_add(y)),
        ("bfm_b32", 2, |[x, y, _]| ((1 << (x & 31)) - 1) << (y & 31)),
        ("add3_u32", 3, |[x, y, z]| x.wrapping_add(y).wrapping_add(z)),
        ("or3_b32", 3, |[x, y, z]| x | y | z),
        ("xor3_b32", 3, |[x, y, z]| x ^ y ^ z),
        ("xad_u32", 3, |[x, y, z]| (x ^ y).wrapping_add(z)),
        ("and_or_b32", 3, |[x, y, z]| x & y | z),
        ("lshl_or_b32", 3, |[x, y, z]| x.wrapping_shl(y) | z),
        ("lshl_add_u32", 3, |[x, y, z]| x.wrapping_shl(y).wrapping_add(z)),
        ("add_lshl_u32", 3, |[x, y, z]| x.wrapping_add(y).wrapping_shl(z)),
        ("bfi_b32", 3, |[x, y, z]| x & y | !x & z),
        ("bfe_u32", 3, |[x, y, z]| x.wrapping_shr(y) & ((1 << (z & 31)) - 1)),
        ("bfe_i32", 3, |[x, y, z]| match z & 31 {
            0 => 0,
            bits => Integer { signed: true, bits }.value((x as i32).wrapping_shr(y) as u64) as u32,
        }),
        ("alignbit_b32", 3, |[x, y, z]| ((u64::from(x) << 32 | u64::from(y)) >> (z & 31)) as u32),
        ("alignbyte_b32", 3, |[x, y, z]| {
            ((u64::from(x) << 32 | u64::from(y)) >> (8 * (z & 3))) as u32
        }),
        ("perm_b32", 3, permute),
        ("sad_u32", 3, |[x, y, z]| x.abs_diff(y).wrapping_add(z)),
        ("sad_u16", 3, |[x, y, z]| {
            z.wrapping_add((x >> 16).abs_diff(y >> 16) + (x & 0xffff).abs_diff(y & 0xffff))
        }),
        ("sad_u8", 3, |[x, y, z]| z.wrapping_add(distances(x, y).iter().sum())),
        ("sad_hi_u8", 3, |[x, y, z]| z.wrapping_add(distances(x, y).iter().sum::<u32>() << 16)),
        ("msad_u8", 3, |[x, y, z]| {
            let counted =
                distances(x, y).into_iter().zip(y.to_le_bytes()).filter(|pair| pair.1 != 0);
            z.wrapping_add(counted.map(|pair| pair.0).sum())
        }),
        ("lerp_u8", 3, |sources| {
            let [x, y, z] = sources.map(|word| word.to_le_bytes().map(u32::from));
            u32::from_le_bytes(std::array::from_fn(|i| ((x[i] + y[i] + z[i] % 2) / 2) as u8))
        }),
    ];
    for &(name, sources, model) in OPERATIONS {
        let code = instruction(&format!("v_{name}"), 32, sources);
        let is_half = name.starts_with("sat_pk") && suite.target.generation() >= 11;
        suite.add(1, &code, move |lane| {
            if is_half {
                lane.keeping_high(model(lane.words()).into())
            } else {
                model(lane.words())
            }
        });
        // Constants take other ways through the builder.
        for constant in [0, 8, 0x0c09_0502, !0u32].into_iter().filter(|_| sources > 1) {
            let last = 2 * sources - 2;
            let code =
                format!("v_mov_b32 v24, {constant}; {}", code.replace(&format!("v{last}"), "v24"));
            suite.add(1, &code, move |lane| {
                let mut words = lane.words();
                words[sources - 1] = constant;
                model(words)
            });
        }
    }
}

fn bytes_and_tables(suite: &mut Suite) {
    for (table, bits) in [(0x96, 32), (0xe8, 32), (0xca, 32), (0x01, 32), (0xfe, 16), (0x6c, 16)] {
        suite.add(1, &format!("v_bitop3_b{bits} v8, v0, v2, v4 bitop3:{table}"), move |lane| {
            let bit = |i: u32| {
                (table >> (4 * (lane.a >> i & 1) + 2 * (lane.b >> i & 1) + (lane.c >> i & 1)) & 1)
                    << i
            };
            let word: u64 = (0..32).map(bit).sum();
            if bits == 16 { lane.keeping_high(word) } else { word as u32 }
        });
    }
    for byte in ["i8", "u8"] {
        suite.add(1, &format!("v_ashr_pk_{byte}_i32 v8, v0, v2, v4"), move |lane| {
            let ([x, y, count], byte) = (lane.words(), Integer::of(byte));
            let [low, high] =
                [x, y].map(|x| byte.wrap(byte.saturate((x as i32).wrapping_shr(count).into())));
            lane.keeping_high(high << 8 | low)
        });
    }
    for (name, bits, operands) in [
        ("qsad_pk_u16", 16, "v[8:9], v[0:1], v2, v[4:5]"),
        ("mqsad_pk_u16", 16, "v[8:9], v[0:1], v2, v[4:5]"),
        ("mqsad_u32", 32, "v[8:11], v[0:1], v2, v[4:7]"),
    ] {
        suite.add(bits / 8, &format!("v_{name}_u8 {operands}"), move |lane| {
            let field = |place: u32| {
                let pairs = distances((lane.a >> (8 * place)) as u32, lane.b as u32)
                    .into_iter()
                    .zip(lane.b.to_le_bytes());
                let sum: u32 = pairs
                    .filter(|pair| pair.1 != 0 || name.starts_with('q'))
                    .map(|pair| pair.0)
                    .sum();
                let addend = (u128::from(lane.d) << 64 | u128::from(lane.c)) >> (bits * place);
                (addend.wrapping_add(sum.into()) % (1 << bits)) << (bits * place)
            };
            (0..4).map(field).sum::<u128>()
        });
    }
}

fn products(suite: &mut Suite) {
    for (letter, narrow) in [('i', 24), ('u', 24), ('i', 16), ('u', 16)] {
        let formats = format!("{letter}32_{letter}{narrow}");
        let integer = Integer::of(&formats);
        let product = move |a, b| integer.value(a) * integer.value(b);
        let code = format!("v_mad_{formats} v8, v0, v2, v4");
        suite.add(1, &code, move |lane| (product(lane.a, lane.b) + i128::from(lane.c)) as u32);
        for (name, shift) in [("mul", 0), ("mul_hi", 32)].into_iter().filter(|_| narrow == 24) {
            let code = format!("v_{name}_{formats} v8, v0, v2");
            suite.add(1, &code, move |lane| (product(lane.a, lane.b) >> shift) as u32);
        }
    }
    for name in ["v_mad_u64_u32", "v_mad_i64_i32"] {
        let factor = Integer::of(name);
        let code =
            format!("{name} v[8:9], $mask, v0, v2, v[4:5]; v_cndmask_b32_e64 v10, 0, 1, $mask");
        suite.add(3, &code, move |lane| {
            let sum = factor.value(lane.a) * factor.value(lane.b)
                + Integer { bits: 64, ..factor }.value(lane.c);
            sum as u128 & ((1 << 65) - 1)
        });
    }
}

fn carries(suite: &mut Suite) {
    type Model = fn(i64, i64, i64) -> i64;
    let operations: [([&str; 3], Model); 3] = [
        (["add_co", "addc_co", "add_co_ci"], |x, y, carry| x + y + carry),
        (["sub_co", "subb_co", "sub_co_ci"], |x, y, borrow| x - y - borrow),
        (["subrev_co", "subbrev_co", "subrev_co_ci"], |x, y, borrow| y - x - borrow),
    ];
    for ([first, gfx9, gfx10], model) in operations {
        let next = if suite.target.is_gfx9() { gfx9 } else { gfx10 };
        for (name, rest) in [(first, ""), (first, " clamp"), (next, ", $vcc")] {
            let code = format!("v_{name}_u32 v8, $vcc, v0, v2{rest}");
            suite.add_staged(2, ["", &code, "v_cndmask_b32_e64 v9, 0, 1, $vcc"], move |lane| {
                let [x, y, _] = lane.words();
                let exact = model(x.into(), y.into(), (name == next && lane.flag).into());
                let nearest = exact.clamp(0, u32::MAX.into());
                let word = if rest == " clamp" { nearest } else { exact } as u32;
                if lane.on {
                    u64::from(exact != nearest) << 32 | u64::from(word)
                } else {
                    (lane.old as u32).into()
                }
            });
        }
        let code = format!("v_{first}_u32 v8, $vcc, v0, v2; v_{next}_u32 v9, $vcc, v1, v3, $vcc");
        suite.add(2, &code, move |lane| {
            let half =
                |shift| model((lane.a >> shift) as u32 as i64, (lane.b >> shift) as u32 as i64, 0);
            (half(32) << 32).wrapping_add(half(0)) as u64
        });
    }
}

fn moves(suite: &mut Suite) {
    suite.add(
        1,
        "v_cndmask_b32 v8, v0, v2, $vcc; v_nop",
        |lane| if lane.flag { lane.b } else { lane.a },
    );
    suite.add(2, "v_swap_b32 v8, v9", |lane| (lane.old as u64).rotate_left(32));
    let code = "v_accvgpr_write_b32 a0, v0; v_accvgpr_mov_b32 a1, a0; v_accvgpr_read_b32 v8, a1";
    suite.add(1, code, |lane| lane.a);

    let index = "s_and_b32 s42, s20, 3";
    let indexed = |operands: &str, code: &str| {
        format!("{index}; s_set_gpr_idx_on s42, gpr_idx({operands}); {code}; s_set_gpr_idx_off")
    };
    let relative = |code: &str| format!("{index}; s_mov_b32 m0, s42; {code}");
    for (reads, writes, code) in [
        (1, 0, indexed("SRC0", "v_mov_b32 v8, v0")),
        (1, 0, indexed("SRC1", "v_or_b32 v8, 0, v0")),
        (0, 1, indexed("DST", "v_mov_b32 v8, v0")),
        (0, 0, indexed("SRC0,DST", "s_set_gpr_idx_idx 0; v_mov_b32 v8, v0")),
        (1, 0, relative("v_movrels_b32 v8, v0")),
        (0, 1, relative("v_movreld_b32 v8, v0")),
        (1, 1, relative("v_movrelsd_b32 v8, v0")),
    ] {
        suite.add(4, &code, move |lane| {
            let offset = 32 * (lane.wave.lane(0).a & 3);
            let word =
                (u128::from(lane.b) << 64 | u128::from(lane.a)) >> (reads * offset) & 0xffff_ffff;
            lane.old & !(0xffff_ffff << (writes * offset)) | word << (writes * offset)
        });
    }
}

fn pairs(suite: &mut Suite) {
    suite.values = Values::Integers(64);
    suite.add(2, "v_mov_b64 v[8:9], v[0:1]", |lane| lane.a);
    suite.add(2, "v_mov_b64 v[8:9], -3", |_| !2u64);
    suite.add(2, "v_lshl_add_u64 v[8:9], v[0:1], 3, v[4:5]", |lane| {
        (lane.a << 3).wrapping_add(lane.c)
    });
}

pub fn cases(suite: &mut Suite) {
    pairs(suite);
    suite.values = Values::Integers(32);
    by_format(suite);
    words(suite);
    bytes_and_tables(suite);
    products(suite);
    carries(suite);
    moves(suite);
    suite.values = Values::Integers(64);
    type Shift = fn(u64, u32) -> u64;
    let shifts: [(&str, Shift); 3] = [
        ("v_lshlrev_b64", u64::wrapping_shl),
        ("v_lshrrev_b64", u64::wrapping_shr),
        ("v_ashrrev_i64", |x, count| (x as i64).wrapping_shr(count) as u64),
    ];
    for (name, shift) in shifts {
        suite.add(2, &format!("{name} v[8:9], v0, v[2:3]"), move |lane| {
            shift(lane.b, lane.a as u32)
        });
        let code = format!("v_mov_b32 v24, 0; v_mov_b32 v25, v2; {name} v[8:9], 30, v[24:25]");
        suite.add(2, &code, move |lane| shift(lane.b << 32, 30));
    }
}
