//! Loads, stores and atomic operations, through every way to address memory.
//!
//! Each lane works on 16 bytes of its own, which hold `a` and `b` at first. Its data are `c` and `d`.

use wave_decode::{Isa, Opcode};

use crate::number::Float::{self, F16, F32, F64};
use crate::number::{Integer, to_bf16};
use crate::suite::{CELL_BYTES, Lane, Suite, Target, Want};
use crate::values::Values;

/// A way to address the lane's bytes.
#[derive(Clone, Copy)]
struct Route {
    unit: &'static str,
    setup: &'static str,
    /// The operands before the data, and after it.
    address: [&'static str; 2],
    /// Whether to try every instruction, or a few.
    is_main: bool,
}

/// A raw buffer over all cells.
const RESOURCE: &str = "s_mov_b64 s[44:45], s[6:7]; s_mov_b32 s46, -1; s_mov_b32 s47, 0x31027000";

const fn route(
    unit: &'static str,
    setup: &'static str,
    address: [&'static str; 2],
    is_main: bool,
) -> Route {
    Route { unit, setup, address, is_main }
}

const GLOBAL: Route = route("global", "", ["v[18:19]", "off"], true);
const PRIVATE: Route = route("buffer", "", ["", "off, s[0:3], $none"], false);
const LDS: Route = route("ds", "", ["v20", ""], true);

/// Each route, with another to the same bytes through which they are filled and read back.
const ROUTES: [(Route, Route); 10] = [
    (GLOBAL, GLOBAL),
    (route("global", "", ["v17", "s[6:7]"], false), GLOBAL),
    (route("flat", "", ["v[18:19]", ""], true), GLOBAL),
    (route("buffer", RESOURCE, ["", "v17, s[44:47], $none offen"], true), GLOBAL),
    (LDS, LDS),
    (
        route(
            "flat",
            "s_mov_b64 s[44:45], src_shared_base; v_mov_b32 v24, v20; v_mov_b32 v25, s45",
            ["v[24:25]", ""],
            false,
        ),
        LDS,
    ),
    (
        route(
            "flat",
            "s_mov_b64 s[44:45], src_private_base; v_mov_b32 v24, 0; v_mov_b32 v25, s45",
            ["v[24:25]", ""],
            false,
        ),
        PRIVATE,
    ),
    (route("scratch", "v_lshrrev_b32 v24, 6, v16", ["v24", "off"], true), PRIVATE),
    (route("scratch", "s_mov_b32 s44, 0", ["off", "s44"], false), PRIVATE),
    (
        route("buffer", "v_lshrrev_b32 v24, 6, v16", ["", "v24, s[0:3], $none offen"], false),
        PRIVATE,
    ),
];

fn registers(first: u32, bytes: u32) -> String {
    if bytes <= 4 { format!("v{first}") } else { format!("v[{first}:{}]", first + bytes / 4 - 1) }
}

impl Route {
    fn code(self, name: &str, result: &str, data: &str, offset: u32) -> String {
        let operands = [result, self.address[0], data, self.address[1]];
        let operands: Vec<_> = operands.into_iter().filter(|operand| !operand.is_empty()).collect();
        format!("{}_{name} {} offset:{offset}", self.unit, operands.join(", "))
    }

    /// The name of a load or store of `size`, which is spelt for memory other than LDS.
    fn name(self, is_load: bool, size: &str) -> String {
        if self.unit != "ds" {
            return format!("{}_{size}", if is_load { "load" } else { "store" });
        }
        let short = if is_load { "u16" } else { "b16" };
        let sizes = [
            ("ubyte", "u8"),
            ("sbyte", "i8"),
            ("byte", "b8"),
            ("ushort", "u16"),
            ("sshort", "i16"),
            ("short", short),
            ("dwordx2", "b64"),
            ("dwordx3", "b96"),
            ("dwordx4", "b128"),
            ("dword", "b32"),
        ];
        let size = sizes.iter().fold(size.to_owned(), |size, (from, to)| size.replace(from, to));
        format!("{}_{size}", if is_load { "read" } else { "write" })
    }

    fn fill(self) -> String {
        self.code(&self.name(false, "dwordx4"), "", "v[0:3]", 0)
    }

    /// Reads the first `bytes` of the cell into the last of the result.
    fn read_back(self, bytes: u32) -> String {
        self.code(
            &self.name(true, &format!("dwordx{}", bytes / 4)),
            &registers(12 - bytes / 4, bytes),
            "",
            0,
        )
    }
}

fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn ones(bytes: u32) -> u128 {
    u128::MAX >> (128 - 8 * bytes)
}

fn loads_and_stores(suite: &mut Suite, route: Route, other: Route) {
    let before = format!("{}; {}", other.fill(), route.setup);
    // With ECC on its registers, CDNA cannot write half of one.
    let keeps_other_half = !suite.target.isa.is_cdna2_or_later();
    let loads = "ubyte sbyte ushort sshort dword dwordx2 dwordx3 dwordx4 \
        ubyte_d16 sbyte_d16 short_d16 ubyte_d16_hi sbyte_d16_hi short_d16_hi";
    let stores = "byte short dword dwordx2 dwordx3 dwordx4 byte_d16_hi short_d16_hi";
    let all = loads
        .split(' ')
        .map(|size| (true, size))
        .chain(stores.split(' ').map(|size| (false, size)));
    for (is_load, size) in
        all.filter(|(_, size)| route.is_main || ["sbyte", "short", "dwordx3"].contains(size))
    {
        let bytes = match size.split_once('x') {
            Some((_, words)) => 4 * words.parse::<u32>().unwrap(),
            None => {
                [("byte", 1), ("short", 2), ("dword", 4)]
                    .iter()
                    .find(|kind| size.contains(kind.0))
                    .unwrap()
                    .1
            }
        };
        let (name, offset) = (route.name(is_load, size), 16 - bytes);
        let shift = if size.ends_with("hi") { 16 } else { 0 };
        if is_load {
            let code = route.code(&name, &registers(8, bytes), "", offset);
            let signed = size.starts_with("sb") || size.starts_with("ss");
            suite.add_staged(bytes.div_ceil(4), [&before, &code, ""], move |lane| {
                let mut value = join(lane.a, lane.b) >> (8 * offset);
                if signed {
                    value = Integer { signed, bits: 8 * bytes }.value(value as u64) as u128;
                }
                let kept = if keeps_other_half { lane.old & !(0xffff << shift) } else { 0 };
                match lane.on {
                    true if size.contains("d16") => kept | (value & 0xffff) << shift,
                    true => value,
                    false => lane.old,
                }
            });
        } else {
            // Narrow stores have neighbours on both sides.
            let offset = offset.min(bytes.next_power_of_two());
            let code = route.code(&name, "", &registers(4, bytes), offset);
            suite.add_staged(4, [&before, &code, &other.read_back(16)], move |lane| {
                let written = if lane.on { ones(bytes) << (8 * offset) } else { 0 };
                join(lane.a, lane.b) & !written
                    | join(lane.c, lane.d) >> shift << (8 * offset) & written
            });
        }
    }
}

/// What is left in memory, from what was there, the data and the expected value.
type Update = fn(i128, i128, i128) -> i128;

/// The name for most units, the name for LDS, and the update.
const ATOMICS: [(&str, &str, Update); 13] = [
    ("swap", "wrxchg_b", |_, data, _| data),
    ("cmpswap", "cmpst_b", |old, data, expected| if old == expected { data } else { old }),
    ("add", "add_u", |old, data, _| old + data),
    ("sub", "sub_u", |old, data, _| old - data),
    ("smin", "min_i", |old, data, _| old.min(data)),
    ("umin", "min_u", |old, data, _| old.min(data)),
    ("smax", "max_i", |old, data, _| old.max(data)),
    ("umax", "max_u", |old, data, _| old.max(data)),
    ("and", "and_b", |old, data, _| old & data),
    ("or", "or_b", |old, data, _| old | data),
    ("xor", "xor_b", |old, data, _| old ^ data),
    ("inc", "inc_u", |old, data, _| if old >= data { 0 } else { old + 1 }),
    ("dec", "dec_u", |old, data, _| if old == 0 || old > data { data } else { old - 1 }),
];

/// Adds the atomic operation `name` on `a`, with `b` as its data. Half of the lanes expect `a`, and the others `c`.
/// The result is what it returns, then what it leaves. `name` has a `?` where LDS says that it returns something.
fn add_atomic(
    suite: &mut Suite,
    (route, other): (Route, Route),
    name: &str,
    (bytes, float): (u32, Option<Float>),
    update: impl Fn(u64, u64, u64) -> Option<u64> + Copy + 'static,
) {
    let (compares, words) = (name.contains("cmp"), bytes / 4);
    let operands: String = (0..words)
        .map(|i| {
            format!(
                "v_mov_b32 v{}, v{}; v_cndmask_b32 v{}, v{}, v{i}, $vcc;",
                28 + i,
                2 + i,
                28 + words + i,
                4 + i
            )
        })
        .collect();
    for returns in [true, false] {
        let name = name.replace('?', if returns { "_rtn" } else { "" });
        let data = registers(28, if compares { 2 * bytes } else { bytes });
        let result = if returns { registers(8, bytes) } else { String::new() };
        let glc = if returns { " glc" } else { "" };
        let code = match route.unit {
            "ds" if compares && suite.target.generation() >= 11 => route.code(
                &name.replace("cmpst", "cmpstore"),
                &result,
                &format!("{}, {}", registers(28, bytes), registers(28 + words, bytes)),
                0,
            ),
            "ds" if compares => route.code(
                &name,
                &result,
                &format!("{}, {}", registers(28 + words, bytes), registers(28, bytes)),
                0,
            ),
            "ds" => route.code(&name, &result, &data, 0),
            "buffer" if returns => {
                let copies: String =
                    (0..words).map(|i| format!("; v_mov_b32 v{}, v{}", 8 + i, 28 + i)).collect();
                route.code(&name, "", &data, 0) + glc + &copies
            }
            _ => route.code(&name, &result, &data, 0) + glc,
        };
        // Only LDS has other opcodes for the forms that return nothing.
        let is_wanted = returns || route.unit == "ds" || name.contains("add");
        if !is_wanted || Opcode::from_name(&format!("{}_{name}", route.unit)).is_none() {
            continue;
        }
        let stages = [
            format!("{}; {}", other.fill(), route.setup),
            operands.clone() + &code,
            other.read_back(8),
        ];
        suite.add_staged(4, stages.each_ref().map(String::as_str), move |lane| {
            let Some(new) = update(lane.a, lane.b, if lane.flag { lane.a } else { lane.c }) else {
                return Want::Anything;
            };
            let changed = if lane.on { ones(bytes) as u64 } else { 0 };
            let returned = if returns { changed } else { 0 };
            let bits = join(
                lane.old as u64 & !returned | lane.a & returned,
                lane.a & !changed | new & changed,
            );
            float.map_or(Want::Bits(bits), |float| Want::Floats(float, bits))
        });
    }
}

fn atomics(suite: &mut Suite, routes @ (route, _): (Route, Route)) {
    for (float, bytes, wide) in [(F32, 4, ""), (F64, 8, "_x2")] {
        let bits = 8 * bytes;
        suite.values = Values::Integers(bits);
        for (name, lds_name, update) in
            ATOMICS.into_iter().take(if route.is_main { ATOMICS.len() } else { 3 })
        {
            let integer = Integer { signed: lds_name.ends_with('i'), bits };
            let name = match route.unit {
                "ds" => format!("{}{bits}", lds_name.replace('_', "?_")),
                _ => format!("atomic_{name}{wide}"),
            };
            add_atomic(suite, routes, &name, (bytes, None), move |old, data, expected| {
                Some(update(integer.value(old), integer.value(data), integer.value(expected)) as u64)
            });
        }

        if bytes == 4 && route.is_main {
            word_updates(suite, routes);
        }

        suite.values = Values::Floats(float);
        type Update = fn(f64, f64) -> f64;
        for (stem, update) in
            [("add", (|x, y| x + y) as Update), ("min", f64::min), ("max", f64::max)]
        {
            let names = match route.unit {
                "ds" => vec![format!("{stem}?_f{bits}")],
                _ => vec![format!("atomic_{stem}_f{bits}"), format!("atomic_f{stem}{wide}")],
            };
            for name in names {
                add_atomic(suite, routes, &name, (bytes, Some(float)), move |old, data, _| {
                    let (old, data) = (float.value(old), float.value(data));
                    // Which zero is less differs between units.
                    (stem == "add" || old != 0.0 || data != 0.0)
                        .then(|| float.encode(update(old, data)))
                });
            }
        }
    }
}

/// The atomic operations that come only in 32 bits.
fn word_updates(suite: &mut Suite, routes @ (route, _): (Route, Route)) {
    type Update = fn(u64, u64) -> Option<u64>;
    fn on_halves(add: fn(u64, u64) -> Option<u64>, x: u64, y: u64) -> Option<u64> {
        Some(add(x, y)? | add(x >> 16, y >> 16)? << 16)
    }
    let add_half: Update = |x, y| {
        Some(F16.value(x) + F16.value(y)).filter(|sum| !sum.is_nan()).map(|sum| F16.encode(sum))
    };
    let add_bf16: Update = |x, y| to_bf16(F32.value(x << 16) + F32.value(y << 16));
    let name = |lds: &str| {
        if route.unit == "ds" { lds.into() } else { format!("atomic_{}", lds.replace('?', "")) }
    };
    for (stem, add) in [("pk_add?_f16", add_half), ("pk_add?_bf16", add_bf16)] {
        add_atomic(suite, routes, &name(stem), (4, None), move |old, data, _| {
            on_halves(add, old, data)
        });
    }
    add_atomic(suite, routes, &name("rsub?_u32"), (4, None), |old, data, _| {
        Some(data.wrapping_sub(old))
    });
    for stem in ["csub", "csub_u32", "sub_clamp?_u32"] {
        add_atomic(suite, routes, &name(stem), (4, None), |old, data, _| {
            Some((old as u32).saturating_sub(data as u32).into())
        });
    }
    add_atomic(suite, routes, &name("cond_sub?_u32"), (4, None), |old, data, _| {
        Some((old as u32).checked_sub(data as u32).map_or(old, u64::from))
    });
}

fn loads_into_lds(suite: &mut Suite, route: Route, other: Route) {
    let before = format!(
        "{}; {}; v_lshlrev_b32 v30, 2, v16; ds_write_b32 v30, v8 offset:20; s_mov_b32 m0, 12",
        other.fill(),
        route.setup
    );
    for (size, bits) in [("ubyte", 8), ("sbyte", 8), ("ushort", 16), ("sshort", 16), ("dword", 32)]
    {
        let code = match suite.target.isa {
            Isa::Gfx942 | Isa::Gfx950 if route.unit != "buffer" => {
                route.code(&format!("load_lds_{size}"), "", "", 8)
            }
            _ => route.code(&format!("load_{size}"), "", "", 8) + " lds",
        };
        let integer = Integer { signed: size.starts_with('s'), bits };
        suite.add_staged(1, [&before, &code, "ds_read_b32 v8, v30 offset:20"], move |lane| {
            if lane.on { integer.value(lane.b) as u128 } else { lane.old }
        });
    }
    // Three words take the room of four.
    for words in [3, 4]
        .into_iter()
        .filter(|_| suite.target.isa == Isa::Gfx950 && route.unit != "scratch")
        .collect::<Vec<_>>()
    {
        let before = format!(
            "{before}; v_lshlrev_b32 v30, 4, v16; ds_write_b128 v30, v[8:11]; s_mov_b32 m0, 0"
        );
        let code = match route.unit {
            "buffer" => route.code(&format!("load_dwordx{words}"), "", "", 0) + " lds",
            _ => route.code(&format!("load_lds_dwordx{words}"), "", "", 0),
        };
        suite.add_staged(4, [&before, &code, "ds_read_b128 v[8:11], v30"], move |lane| {
            let written = if lane.on { ones(4 * words) } else { 0 };
            join(lane.a, lane.b) & written | lane.old & !written
        });
    }
}

fn two_addresses(suite: &mut Suite) {
    for (bytes, suffix, step) in
        [(4, "_b32", 1), (8, "_b64", 1), (4, "st64_b32", 64), (8, "st64_b64", 64)]
    {
        // The second address is the lane's cell, and the first is one step past it.
        let (stride, size) = (bytes * step, 8 * bytes);
        let setup = format!(
            "v_mul_u32_u24 v24, {}, v16; ds_write_b{size} v24, {}",
            if step == 1 { 32 } else { bytes },
            registers(0, bytes)
        );
        let before =
            format!("{setup}; ds_write_b{size} v24, {} offset:{stride}", registers(2, bytes));
        let pair = move |first: u64, second: u64| {
            u128::from(second) << size | u128::from(first) & ones(bytes)
        };
        let code = format!("ds_read2{suffix} {}, v24 offset0:1 offset1:0", registers(8, 2 * bytes));
        suite.add_staged(bytes / 2, [&before, &code, ""], move |lane| {
            if lane.on { pair(lane.b, lane.a) } else { lane.old }
        });
        let code = format!(
            "ds_write2{suffix} v24, {}, {} offset1:1",
            registers(4, bytes),
            registers(6, bytes)
        );
        let after = format!(
            "ds_read_b{size} {}, v24; ds_read_b{size} {}, v24 offset:{stride}",
            registers(8, bytes),
            registers(8 + bytes / 4, bytes)
        );
        suite.add_staged(bytes / 2, [&before, &code, &after], move |lane| {
            if lane.on { pair(lane.c, lane.d) } else { pair(lane.a, lane.b) }
        });
    }
}

/// The word at `offset` in the inputs of the lane's wave.
fn input_word(lane: Lane<'_>, offset: usize) -> u32 {
    (lane.wave.inputs[offset / 48][offset % 48 / 8] >> (8 * (offset % 8))) as u32
}

fn addressing(suite: &mut Suite) {
    let resource = |stride: u32, records: u32, check: u32| {
        format!(
            "s_mov_b32 s44, s8; s_or_b32 s45, s9, {}; s_mov_b32 s46, {records}; s_mov_b32 s47, {}",
            stride << 16,
            check << 28 | 0x0102_7000
        )
    };
    // Each word is checked for itself, and the scalar offset counts.
    let code = "s_mov_b32 s42, 16; v_lshlrev_b32 v24, 2, v16; buffer_load_dwordx2 v[8:9], v24, s[44:47], s42 offen offset:4";
    suite.add(2, &format!("{}; {code}", resource(0, 40, 3)), |lane| {
        let word =
            |offset| if offset + 16 < 40 { input_word(lane, offset + 16).into() } else { 0u64 };
        word(4 * lane.id + 8) << 32 | word(4 * lane.id + 4)
    });
    let code = "v_mov_b32 v24, -1; buffer_load_dwordx2 v[8:9], v24, s[44:47], $none offen";
    suite.add(2, &format!("{}; {code}", resource(0, 40, 3)), |_| 0u64);
    let code = "v_mov_b32 v24, v16; v_mov_b32 v25, 8; buffer_load_dword v8, v[24:25], s[44:47], $none idxen offen";
    suite.add(1, &format!("{}; {code}", resource(48, 20, 1)), |lane| {
        if lane.id < 20 { lane.b } else { 0 }
    });
    let code = "buffer_store_dword v4, v17, s[44:47], $none offen";
    let before = format!(
        "{}; {RESOURCE}; v_readfirstlane_b32 s46, v17; s_add_u32 s46, s46, {}",
        GLOBAL.fill(),
        9 * CELL_BYTES
    );
    suite.add_staged(1, [&before, code, "global_load_dword v8, v[18:19], off"], |lane| {
        if lane.on && lane.id < 9 { lane.c } else { lane.a }
    });
    // In private memory, the scalar offset counts the bytes of the whole wave.
    let code = format!(
        "s_mov_b32 s44, {}; buffer_load_dword v8, off, s[0:3], s44 offset:4",
        4 * suite.target.lanes
    );
    suite.add_staged(1, [&PRIVATE.fill(), &code, ""], |lane| {
        if lane.on { lane.b } else { lane.old as u64 }
    });
    let code = "v_mad_u32_u24 v24, v16, 48, 24; global_load_dword v8, v24, s[8:9] offset:-16";
    suite.add(1, code, |lane| lane.b);
    suite.add(1, "v_mov_b32 v24, 0x30000; ds_read_b32 v8, v24", |_| 0u32);

    for format in ["i8", "u8", "i16", "u16"] {
        for code in [
            format!("s_load_{format} s48, s[8:9], 10"),
            format!("{}; s_buffer_load_{format} s48, s[44:47], 10", resource(0, 32, 3)),
        ] {
            suite.add(1, &format!("{code}; v_mov_b32 v8, s48"), move |lane| {
                Integer::of(format).value(lane.wave.lane(0).b >> 16) as u32
            });
        }
    }
    for (size, words) in [("", 1), ("x2", 2), ("x3", 3), ("x4", 4), ("x8", 8), ("x16", 16)] {
        let last = 47 + words;
        let (result, copy) =
            (format!("s[48:{last}]"), format!("v_mov_b32 v8, s48; v_mov_b32 v9, s{last}"));
        for (code, limit) in [
            (format!("s_load_dword{size} {result}, s[8:9], 8"), usize::MAX),
            (
                format!("s_mov_b32 s42, 4; s_load_dword{size} {result}, s[8:9], s42 offset:4 glc"),
                usize::MAX,
            ),
            (
                format!("{}; s_buffer_load_dword{size} {result}, s[44:47], 8", resource(0, 32, 3)),
                32,
            ),
        ] {
            suite.add(2, &format!("{}; {copy}", code.replace("dwordx3", "b96")), move |lane| {
                let word =
                    |offset| if offset < limit { input_word(lane, offset).into() } else { 0u64 };
                word(4 + 4 * words) << 32 | word(8)
            });
        }
    }
}

/// Scalar stores and atomic operations, on the cell of a wave's only lane.
fn from_scalar_unit(suite: &mut Suite) {
    let cell = "v_readfirstlane_b32 s44, v18; v_readfirstlane_b32 s45, v19; s_mov_b32 s46, 16; s_mov_b32 s47, 0";
    let (before, data) = (
        format!("{}; {cell}", GLOBAL.fill()),
        "s_mov_b64 s[48:49], s[22:23]; s_mov_b64 s[50:51], s[20:21]",
    );
    for ((unit, base), (size, bytes)) in [("s", "s[44:45]"), ("s_buffer", "s[44:47]")]
        .into_iter()
        .flat_map(|unit| [("", 4), ("x2", 8), ("x4", 16)].map(|size| (unit, size)))
    {
        suite.values = Values::Scalars(8 * bytes.min(8));
        let span = |bytes: u32| format!("s[48:{}]", 47 + bytes / 4);
        let code = format!("{data}; {unit}_store_dword{size} {}, {base}, 0", span(bytes));
        suite.add_staged(4, [&before, &code, &GLOBAL.read_back(16)], move |lane| {
            join(lane.b, lane.a) & ones(bytes) | join(lane.a, lane.b) & !ones(bytes)
        });
        for (name, lds_name, update) in ATOMICS.into_iter().filter(|_| bytes < 16) {
            let (integer, wide) = (
                Integer { signed: lds_name.ends_with('i'), bits: 8 * bytes },
                size.replace('x', "_x"),
            );
            let code = format!(
                "{data}; {unit}_atomic_{name}{wide} {}, {base}, 0 glc",
                span(if name == "cmpswap" { 2 * bytes } else { bytes })
            );
            let after = format!("v_mov_b32 v8, s48; v_mov_b32 v9, s49; {}", GLOBAL.read_back(8));
            suite.add_staged(4, [&before, &code, &after], move |lane| {
                let [old, data, expected] =
                    [lane.a, lane.b, if bytes == 4 { lane.b >> 32 } else { lane.a }]
                        .map(|bits| integer.value(bits));
                let changed = ones(bytes) as u64;
                join(
                    lane.a & changed | lane.b & !changed,
                    update(old, data, expected) as u64 & changed | lane.a & !changed,
                )
            });
        }
    }
}

/// The instructions whose addresses depend on the lane's number, or on other lanes.
fn by_lane(suite: &mut Suite) {
    let before = "v_lshlrev_b32 v24, 2, v16; ds_write_b32 v24, v0 offset:12; s_mov_b32 m0, 8";
    let either = |lane: Lane<'_>, on: u64, off: u64| if lane.on { on } else { off };
    suite.add_staged(1, [before, "ds_read_addtid_b32 v8 offset:4", ""], move |lane| {
        either(lane, lane.a, lane.old as u64)
    });
    suite.add_staged(
        1,
        [before, "ds_write_addtid_b32 v2 offset:4", "ds_read_b32 v8, v24 offset:12"],
        move |lane| either(lane, lane.b, lane.a),
    );
    suite.add(1, "global_load_dword_addtid v8, s[8:9] offset:4", |lane| {
        input_word(lane, 4 * lane.id + 4)
    });
    let before = "v_readfirstlane_b32 s44, v18; v_readfirstlane_b32 s45, v19; v_lshlrev_b32 v24, 2, v16; global_store_dword v24, v0, s[44:45]";
    suite.add_staged(
        1,
        [before, "global_store_dword_addtid v2, s[44:45]", "global_load_dword v8, v24, s[44:45]"],
        move |lane| either(lane, lane.b, lane.a),
    );
    for (name, sign) in [("append", 1), ("consume", -1)] {
        let before = "v_mov_b32 v24, 100; v_mov_b32 v25, 8; ds_write_b32 v25, v24; s_mov_b32 m0, 0";
        suite.add_staged(
            2,
            [before, &format!("ds_{name} v8 offset:8"), "ds_read_b32 v9, v25"],
            move |lane| {
                ((100 + sign * i64::from(lane.wave.exec.count_ones())) as u64) << 32
                    | either(lane, 100, lane.old as u64 & 0xffff_ffff)
            },
        );
    }

    let lanes = suite.target.lanes;
    // Element `n` of a lane's result is element `column` of what lane `row` would have loaded.
    let mut transposed =
        |before: &str,
         code: &str,
         bits: usize,
         count: usize,
         place: Box<dyn Fn(usize, usize) -> (usize, usize)>| {
            suite.add_staged(
                (bits * count / 32) as u32,
                [&format!("{before}; {code}"), "", ""],
                move |lane| {
                    let element = |n| {
                        let (row, column) = place(lane.id, n);
                        (join(lane.wave.lane(row).a, lane.wave.lane(row).b) >> (bits * column)
                            & ((1 << bits) - 1))
                            << (bits * n)
                    };
                    (0..count).map(element).sum::<u128>()
                },
            );
        };
    for (bits, count) in [(16, 4), (8, 8), (4, 16)] {
        let code = format!("ds_read_b64_tr_b{bits} v[8:9], v20");
        transposed(
            &LDS.fill(),
            &code,
            bits,
            count,
            Box::new(move |id, n| (id / 16 * 16 + (16 * n + id % 16) / count, id % count)),
        );
    }
    let count = 256 / lanes;
    for bits in [8, 16] {
        let code = format!(
            "global_load_tr_b{} {}, v[18:19], off",
            8 * bits,
            registers(8, (bits * count / 8) as u32)
        );
        transposed(
            &GLOBAL.fill(),
            &code,
            bits,
            count,
            Box::new(|id, n| (id % 32 / 8 * 8 + id / 32 * 4 + n, id % 8)),
        );
    }
}

pub fn cases(suite: &mut Suite) {
    for ((route, other), target) in ROUTES.into_iter().zip(Target::COMPILED.iter().cycle()) {
        // Accesses are slow to compile, and their IR is much the same for every target, so the targets take turns.
        suite.is_compiled = suite.target == *target;
        suite.values = Values::Integers(16);
        loads_and_stores(suite, route, other);
        if route.is_main && !["ds", "flat"].contains(&route.unit) && suite.target.generation() < 11
        {
            loads_into_lds(suite, route, other);
        }
        if other.unit != PRIVATE.unit {
            atomics(suite, (route, other));
        }
    }
    suite.values = Values::Integers(16);
    suite.is_compiled = true;
    two_addresses(suite);
    addressing(suite);
    by_lane(suite);
    suite.is_compiled = suite.target.isa == Isa::Gfx942;
    from_scalar_unit(suite);
}
