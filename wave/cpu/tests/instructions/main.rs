//! Checks what each machine instruction does against a model of it in plain Rust, written from the ISA manuals.
//!
//! A case is a few lines of assembly and a closure that says what one lane should get. LLVM assembles the cases, and
//! each runs on every target that has its instructions, with all lanes on and with some off, interpreted and compiled.
//! [`suite`] lists the registers that a case may use.

mod assemble;
mod compare;
mod convert;
mod float;
mod halves;
mod integer;
mod lanes;
mod matrix;
mod memory;
mod modifiers;
mod number;
mod packed;
mod rounding;
mod run;
mod scalar;
mod small;
mod suite;
#[path = "../support/mod.rs"]
mod support;
mod values;

use std::collections::HashSet;

use suite::{Suite, Target};
use wave_decode::Opcode;

macro_rules! families {
    ($($family:ident),*) => {
        const FAMILIES: &[fn(&mut Suite)] = &[$($family::cases),*];

        mod agrees_with_its_model {
            $(#[test]
            fn $family() {
                crate::run::check(crate::$family::cases);
            })*
        }
    };
}
families!(
    compare, convert, float, halves, integer, lanes, matrix, memory, modifiers, packed, rounding,
    scalar, small
);

/// Parts of the names of instructions that have no case, because the lifter refuses them.
const REFUSED: &str = "image_ tbuffer_ _format_ store_lds v_interp _param_load _direct_load ds_gws ds_ordered _ordered_add
    _gs_reg ds_bvh v_mullit v_screen ds_condxchg ds_mskor ds_rsub_u64 ds_rsub_rtn_u64 ds_wrap ds_wrxchg2 xchg_2addr _src2_
    ds_cmpst_f ds_cmpst_rtn_f ds_cmpstore_f ds_cmpstore_rtn_f fcmpswap cmpswap_f32 _block tr_b6 s_scratch s_atc s_movrelsd_2
    s_set_gpr_idx_mode s_setvskip s_setkill s_sethalt s_sendmsghalt s_rfe s_endpgm_ s_cbranch_cdbg _fork
    s_cbranch_join s_subvector s_alloc_vgpr s_barrier_init s_barrier_join s_barrier_leave _isfirst s_get_barrier_state
    v_mfma_ld_scale v_cvt_pkaccum v_exp_legacy v_log_legacy v_clrexcp v_swaprel v_movrelsd_2";

#[test]
fn every_instruction_has_a_case_or_is_refused() {
    let mut gaps = Vec::new();
    for target in Target::ALL {
        let suites: Vec<_> = FAMILIES.iter().map(|&family| Suite::new(target, family)).collect();
        let covered: HashSet<_> = suites.iter().flat_map(assemble::opcodes).collect();
        let other_wave_size = if target.lanes == 32 { "exec_b64" } else { "exec_b32" };
        let missing: Vec<_> = Opcode::all()
            .filter(|opcode| target.has(*opcode) && !covered.contains(opcode))
            .map(Opcode::name)
            .filter(|&name| {
                let is_for_other_size = name.ends_with(other_wave_size)
                    || name.starts_with("v_dual") && target.lanes == 64;
                !["exp", "export", "s_endpgm", "s_code_end", "v_illegal"].contains(&name)
                    && !is_for_other_size
            })
            .filter(|name| !REFUSED.split_whitespace().any(|part| name.contains(part)))
            .collect();
        let cases: usize = suites.iter().map(|suite| suite.cases.len()).sum();
        println!("{target}: {cases} cases of {} instructions", covered.len());
        gaps.extend(
            (!missing.is_empty())
                .then(|| format!("{target} has no case for {}", missing.join(" "))),
        );
    }
    assert!(gaps.is_empty(), "{}", gaps.join("\n"));
}
