//! One name for each operation. Later generations have renamed many, and the lifter goes by the first name.

use std::sync::OnceLock;

use wave_decode::Opcode;

/// Parts of names, and what they were before. They are replaced in this order.
const RENAMED: &[(&str, &str)] = &[
    // The same operations in other places: half of a VOPD instruction, and with a scalar result.
    ("v_dual_", "v_"),
    ("v_s_", "v_"),
    ("and_not0", "andn1"),
    ("and_not1", "andn2"),
    ("or_not0", "orn1"),
    ("or_not1", "orn2"),
    ("s_ctz_i32", "s_ff1_i32"),
    ("s_clz_i32", "s_flbit_i32"),
    ("s_cls_i32", "s_flbit_i32"),
    ("v_ctz_i32", "v_ffbl"),
    ("v_clz_i32", "v_ffbh"),
    ("v_cls", "v_ffbh"),
    ("s_add_co_ci", "s_addc"),
    ("s_sub_co_ci", "s_subb"),
    ("s_add_co", "s_add"),
    ("s_sub_co", "s_sub"),
    ("s_addk_co", "s_addk"),
    ("v_mad_co", "v_mad"),
    ("v_add_nc", "v_add"),
    ("v_sub_nc", "v_sub"),
    ("v_subrev_nc", "v_subrev"),
    ("dx9_zero", "legacy"),
    ("_num_", "_"),
    ("cvt_floor", "cvt_flr"),
    ("cvt_nearest", "cvt_rpi"),
    ("pk_norm", "pknorm"),
    ("pk_rtz", "pkrtz"),
    ("dot2acc", "dot2c"),
    ("ds_load", "ds_read"),
    ("ds_storexchg", "ds_wrxchg"),
    ("ds_store", "ds_write"),
    ("_2addr_stride64", "2st64"),
    ("_2addr", "2"),
    ("d16_format", "format_d16"),
    ("dword_addtid", "addtid_b32"),
    ("sub_clamp", "csub"),
    ("atomic_fcmpswap_x2", "atomic_cmpswap_f64"),
    ("atomic_fcmpswap", "atomic_cmpswap_f32"),
];

/// The name by which the lifter knows `opcode`.
pub(crate) fn name_of(opcode: Opcode) -> &'static str {
    static NAMES: [OnceLock<String>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
    NAMES[opcode.index()].get_or_init(|| {
        RENAMED.iter().fold(opcode.name().into(), |name, (new, old)| {
            if name.contains(new) { name.replace(new, old) } else { name }
        })
    })
}
