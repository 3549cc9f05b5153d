//! What the text cannot show: the decoded view of operands, the errors, and safety on any bytes.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wave_decode::WaveSize::{Wave32, Wave64};
use wave_decode::{
    Alu, Body, DecodeError, DppControl, InlineFloat, Inst, Isa, Opcode, Operand, Regs, Select,
    WaveSize, decode, sreg,
};

fn words(isa: Isa, wave_size: WaveSize, words: &[u32]) -> Result<Inst, DecodeError> {
    decode(isa, wave_size, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

/// The body of an instruction, after checking that the words spell `text`.
fn body(isa: Isa, wave_size: WaveSize, code: &[u32], text: &str) -> Body {
    let inst = words(isa, wave_size, code).unwrap();
    assert_eq!((inst.to_string().as_str(), usize::from(inst.size)), (text, 4 * code.len()));
    inst.body
}

fn alu(isa: Isa, wave_size: WaveSize, code: &[u32], text: &str) -> Alu {
    let Body::Alu(alu) = body(isa, wave_size, code, text) else { panic!("{text} is not ALU") };
    alu
}

fn operands(alu: &Alu) -> Vec<Operand> {
    alu.sources.iter().map(|source| source.operand).collect()
}

fn s(first: u8, count: u8) -> Operand {
    Operand::Scalar(Regs { first, count })
}

fn v(first: u8) -> Operand {
    Operand::Vector(Regs { first, count: 1 })
}

#[test]
fn short_and_long_encodings_give_the_same_view() {
    let short = alu(Isa::Gfx90a, Wave64, &[0x3800_0501], "v_addc_co_u32_e32 v0, vcc, v1, v2, vcc");
    let long = alu(
        Isa::Gfx90a,
        Wave64,
        &[0xd11c_6a00, 0x01aa_0501],
        "v_addc_co_u32_e64 v0, vcc, v1, v2, vcc",
    );
    assert_eq!(short, long);
    assert_eq!((short.dst, short.sdst), (Some(v(0)), Some(s(sreg::VCC_LO, 2))));
    assert_eq!(operands(&short), [v(1), v(2), s(sreg::VCC_LO, 2)]);
}

#[test]
fn a_compare_writes_a_mask_as_wide_as_the_wave() {
    let narrow = alu(Isa::Gfx1030, Wave32, &[0x7d84_0501], "v_cmp_eq_u32_e32 vcc_lo, v1, v2");
    let wide = alu(Isa::Gfx1030, Wave64, &[0x7d84_0501], "v_cmp_eq_u32_e32 vcc, v1, v2");
    assert_eq!((narrow.dst, wide.dst), (Some(s(sreg::VCC_LO, 1)), Some(s(sreg::VCC_LO, 2))));
    // Compilers have filled the unused destination with both zero and exec_lo.
    for word in [0xd4d2_0000, 0xd4d2_007e] {
        assert_eq!(
            alu(Isa::Gfx1030, Wave32, &[word, 0x0002_0501], "v_cmpx_eq_u32_e64 v1, v2").dst,
            None
        );
    }
}

#[test]
fn implied_constants_are_sources_and_accumulators_are_not() {
    let fmamk = alu(Isa::Gfx1030, Wave32, &[0x5800_0501, 0xf8], "v_fmamk_f32 v0, v1, 0xf8, v2");
    assert_eq!(operands(&fmamk), [v(1), Operand::Literal(0xf8), v(2)]);
    let fmac = alu(Isa::Gfx1030, Wave32, &[0x7800_0501], "v_pk_fmac_f16 v0, v1, v2");
    assert_eq!((operands(&fmac), fmac.op_sel_hi), (vec![v(1), v(2)], 0b111));
}

#[test]
fn the_register_of_sopk_is_a_source_where_it_is_only_read() {
    let compare = alu(Isa::Gfx90a, Wave64, &[0xb103_fffe], "s_cmpk_eq_i32 s3, 0xfffe");
    assert_eq!((compare.dst, operands(&compare), compare.simm16), (None, vec![s(3, 1)], -2));
    let add = alu(Isa::Gfx90a, Wave64, &[0xb703_0010], "s_addk_i32 s3, 0x10");
    assert_eq!((add.dst, operands(&add), add.simm16), (Some(s(3, 1)), vec![], 16));
}

#[test]
fn modifiers_belong_to_their_source() {
    let text = "v_add_u32_sdwa v0, sext(v1), v2 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1";
    let sdwa = alu(Isa::Gfx90a, Wave64, &[0x6800_04f9, 0x0509_0601], text);
    let parts: Vec<_> = sdwa.sources.iter().map(|source| (source.select, source.sext)).collect();
    assert_eq!(parts, [(Select::Byte1, true), (Select::Word1, false)]);

    let mix =
        alu(Isa::Gfx1030, Wave32, &[0xcc20_0200, 0x240e_0501], "v_fma_mix_f32 v0, -v1, |v2|, v3");
    assert_eq!(
        (mix.sources[0].neg, mix.sources[1].abs, mix.neg_lo, mix.neg_hi),
        (true, true, 0, 0)
    );

    let text = "v_mov_b32_dpp v0, v1 row_shr:2 row_mask:0xf bank_mask:0xe";
    let dpp = alu(Isa::Gfx90a, Wave64, &[0x7e00_02fa, 0xfe01_1201], text);
    assert_eq!((operands(&dpp), dpp.dpp.unwrap().control), (vec![v(1)], DppControl::RowShr(2)));
}

#[test]
fn memory_operands_have_their_roles() {
    let text = "global_store_dword v1, v2, s[4:5] offset:-8";
    let Body::Flat(store) = body(Isa::Gfx90a, Wave64, &[0xdc70_9ff8, 0x0004_0201], text) else {
        panic!()
    };
    assert_eq!((store.vdst, store.address, store.data), (None, Some(v(1)), Some(v(2))));
    assert_eq!((store.saddr, store.offset), (Some(s(4, 2)), -8));

    let text = "ds_write2_b32 v1, v2, v3 offset0:4 offset1:5";
    let Body::Ds(write) = body(Isa::Gfx1030, Wave32, &[0xd838_0504, 0x0003_0201], text) else {
        panic!()
    };
    assert_eq!((write.address, write.data0, write.data1), (Some(v(1)), Some(v(2)), Some(v(3))));
}

#[test]
fn inline_floats_agree_across_widths() {
    for float in InlineFloat::ALL {
        let (half, single) = (float.bits16(), f32::from_bits(float.bits32()));
        assert_eq!(f64::from_bits(float.bits64()) as f32, single);
        let magnitude =
            (1.0 + f32::from(half & 0x3ff) / 1024.0) * 2_f32.powi(i32::from(half >> 10 & 31) - 15);
        assert!((magnitude / single.abs() - 1.0).abs() < 1.0 / 2048.0, "{float:?}");
        assert_eq!(half >> 15 == 1, single < 0.0);
    }
}

#[test]
fn opcodes_are_dense_and_found_by_name() {
    for (index, opcode) in Opcode::all().enumerate() {
        assert_eq!((opcode.index(), Opcode::from_name(opcode.name())), (index, Some(opcode)));
    }
    assert_eq!(Opcode::from_name("v_mov_b32_e32"), None);
}

#[test]
fn errors_say_what_is_wrong() {
    let error = |code| words(Isa::Gfx90a, Wave64, code).unwrap_err().to_string();
    assert_eq!(error(&[0xffff_ffff]), "the word 0xffffffff belongs to no gfx90a encoding");
    assert_eq!(error(&[0x7e01_fef9, 0]), "gfx90a has no VOP1 SDWA opcode 255 (word 0x7e01fef9)");
    assert_eq!(error(&[0x7e00_02ff]), "the code ends 4 bytes into an instruction of at least 8");
    assert_eq!(
        error(&[0x7e00_02d1]),
        "v_mov_b32 cannot take the operand code 0xd1 (word 0x7e0002d1)"
    );
    // v_rcp_f64 v[255:256], v[0:1]
    assert_eq!(
        error(&[0x7ffe_4b00]),
        "v_rcp_f64 cannot take the operand code 0x1ff (word 0x7ffe4b00)"
    );
}

#[test]
fn any_bytes_decode_or_fail_and_only_their_own_bytes_matter() {
    let mut rng = StdRng::seed_from_u64(0);
    for _ in 0..500_000 {
        let mut bytes: [u8; 20] = rng.random();
        // Most 64-bit instructions need some bits to be clear.
        for _ in 0..rng.random_range(0..8) {
            bytes[rng.random_range(0..8)] &= rng.random::<u8>() & rng.random::<u8>();
        }
        let isa = Isa::ALL[rng.random_range(0..Isa::ALL.len())];
        let wave_size = if rng.random() { Wave32 } else { Wave64 };
        match decode(isa, wave_size, &bytes) {
            Ok(inst) => {
                let size = usize::from(inst.size);
                assert!(inst.to_string().starts_with(inst.opcode.name()));
                assert_eq!(decode(isa, wave_size, &bytes[..size]), Ok(inst));
                let cut = decode(isa, wave_size, &bytes[..rng.random_range(0..size)]);
                assert!(matches!(cut, Err(DecodeError::Truncated { .. })), "{inst}: {cut:?}");
            }
            Err(error) => assert!(!matches!(error, DecodeError::Truncated { .. }), "{bytes:x?}"),
        }
    }
}
