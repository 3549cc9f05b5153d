//! Checks what each machine instruction does against a model of it in plain Rust, written from the ISA manuals.
//!
//! A case is a few lines of assembly and a closure that says what one lane should get. LLVM assembles the cases, and
//! each runs on every target that has its instructions, with all lanes on and with some off, interpreted and compiled.
//! [`suite`] lists the registers that a case may use.

mod assemble;
mod compare;
mod convert;
mod float;
mod integer;
mod lanes;
mod matrix;
mod memory;
mod modifiers;
mod number;
mod packed;
mod run;
mod scalar;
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
families!(compare, convert, float, integer, lanes, matrix, memory, modifiers, packed, scalar);

/// Parts of the names of instructions that have no case, because the lifter refuses them.
const REFUSED: &str = "image_ tbuffer_ _format_ store_lds v_cvt_sr v_interp ds_gws ds_ordered v_cube v_mullit v_screen
    _addtid ds_append ds_consume ds_condxchg ds_mskor ds_rsub_u64 ds_rsub_rtn_u64 ds_wrap ds_wrxchg2 ds_nop ds_cmpst_f ds_cmpst_rtn_f
    fcmpswap s_atomic s_buffer_atomic s_store s_buffer_store s_scratch s_atc s_dcache_discard
    s_movrel s_quadmask s_bitreplicate s_set_gpr_idx_mode s_setvskip s_setkill s_sethalt s_sendmsghalt s_rfe s_code_end
    s_endpgm_ s_cbranch_cdbg _fork s_cbranch_join s_subvector qsad v_cvt_pkaccum v_exp_legacy v_log_legacy v_clrexcp
    v_pipeflush v_illegal v_swaprel v_movrelsd_2";

#[test]
fn every_instruction_has_a_case_or_is_refused() {
    for target in Target::ALL {
        let mut suite = Suite::new(target);
        FAMILIES.iter().for_each(|cases| cases(&mut suite));
        let covered: HashSet<_> = suite.cases.iter().flat_map(|case| case.opcodes()).collect();
        let other_wave_size = if target.lanes == 32 { "exec_b64" } else { "exec_b32" };
        let missing: Vec<_> = Opcode::all()
            .filter(|opcode| target.has(*opcode) && !covered.contains(opcode))
            .map(Opcode::name)
            .filter(|&name| {
                !["exp", "s_endpgm"].contains(&name) && !name.ends_with(other_wave_size)
            })
            .filter(|name| !REFUSED.split_whitespace().any(|part| name.contains(part)))
            .collect();
        assert!(missing.is_empty(), "{target} has no case for {missing:?}");
        println!("{target}: {} cases of {} instructions", suite.cases.len(), covered.len());
    }
}
