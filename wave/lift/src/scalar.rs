//! Scalar ALU instructions, and those that control the wave.

use wave_decode::{Alu as Operands, Operand, sreg};
use wave_ir::{Alu, Expr, LDS_APERTURE, Op, PRIVATE_APERTURE, Type};

use crate::bits;
use crate::format::Format;
use crate::registers::Register;
use crate::wave::Wave;

/// The message that asks for the time.
const GET_REALTIME: u32 = 131;

/// A field of a hardware register, as `s_getreg` and `s_setreg` name it.
struct HardwareField {
    register: u32,
    offset: u32,
    width: u32,
}

impl HardwareField {
    const MODE: u32 = 1;
    /// On gfx942, number 20 tells the chiplet. On gfx10 it is where private memory starts, which is also 0.
    const HW_IDS: [u32; 4] = [4, 20, 23, 24];
    const APERTURES: u32 = 15;
    const FLAT_SCRATCH: [u32; 2] = [20, 21];
    const SCHEDULING_MODE: u32 = 26;
    const SHADER_CYCLES: u32 = 29;
    const SHADER_CYCLES_HIGH: u32 = 30;

    fn new(simm16: i16) -> HardwareField {
        let bits = u32::from(simm16.cast_unsigned());
        HardwareField { register: bits & 63, offset: (bits >> 6) & 31, width: (bits >> 11) + 1 }
    }
}

impl<'b> Wave<'b> {
    pub(crate) fn scalar(&mut self, name: &str, operands: &Operands) -> Option<()> {
        let immediate = u32::from(operands.simm16.cast_unsigned());
        match name {
            // Memory is in order by itself, and a hostcall's doorbell is polled.
            _ if name.starts_with("wait") => {}
            "sendmsg" | "trap" => {}
            // The workgroup's barrier is number -1. A wave that waits for it has arrived, so the signal adds nothing.
            "barrier_signal" if operands.sources[0].operand == Operand::Int(-1) => {}
            "barrier_wait" if operands.simm16 == -1 => self.b.effect(Op::Barrier, &[]),
            "barrier" => self.b.effect(Op::Barrier, &[]),
            "sleep" | "sleep_var" => self.b.effect(Op::Sleep, &[]),
            "sendmsg_rtn_b32" | "sendmsg_rtn_b64" if immediate == GET_REALTIME => {
                let now = self.b.inst(Op::Clock, Type::B64, &[]);
                return self.write_uniform(
                    operands.dst?,
                    if name.ends_with("b64") { now } else { now.lo() },
                );
            }
            "round_mode" => self.mode.set_field(0, 4, immediate),
            "denorm_mode" => self.mode.set_field(4, 4, immediate),
            "getreg_b32" => return self.get_hardware_register(operands),
            "setreg_b32" | "setreg_imm32_b32" => return self.set_hardware_register(operands),
            "set_gpr_idx_off" => self.mode.indexed_operands = 0,
            "set_gpr_idx_idx" => return self.set_register_index(operands),
            "set_gpr_idx_on" => {
                self.mode.indexed_operands = immediate as u8 & 15;
                let m0 = (self.registers.get(Register::M0) & !0xf000) | ((immediate & 15) << 12);
                self.registers.set(Register::M0, m0);
                return self.set_register_index(operands);
            }
            "movrels_b32" | "movrels_b64" | "movreld_b32" | "movreld_b64" => {
                return self.move_indexed(name, operands);
            }
            "flbit_i32" => return self.scalar_arithmetic("flbit_i32", Format::I32, operands),
            _ => {
                let (stem, format) = Format::split(name)?;
                return self.scalar_arithmetic(stem, format, operands);
            }
        }
        Some(())
    }

    fn scalar_source(
        &mut self,
        operands: &Operands,
        index: usize,
        format: Format,
    ) -> Option<Expr<'b>> {
        let operand = operands.sources.get(index)?.operand;
        Wave::vector_register(operand, 0).is_none().then(|| self.read(operand, format))?
    }

    fn set_scc(&mut self, value: Expr<'b>) {
        self.registers.set(Register::SCC, value);
    }

    /// `result`, with SCC set to whether it is not zero.
    fn flagged(&mut self, result: Expr<'b>) -> Expr<'b> {
        self.with_scc((result, result.is_nonzero()))
    }

    fn with_scc(&mut self, (result, scc): (Expr<'b>, Expr<'b>)) -> Expr<'b> {
        self.set_scc(scc);
        result
    }

    fn scalar_arithmetic(&mut self, stem: &str, format: Format, operands: &Operands) -> Option<()> {
        let immediate = format.with_bits(16).extend(self.b.b32(operands.simm16 as u32));
        let (x, y) =
            (self.scalar_source(operands, 0, format), self.scalar_source(operands, 1, format));
        if let Some(relation) = stem.strip_prefix("cmp_") {
            self.set_scc(format.compare(relation, x?, y?)?);
            return Some(());
        }
        if let Some(relation) = stem.strip_prefix("cmpk_") {
            self.set_scc(format.compare(relation, x?, immediate)?);
            return Some(());
        }
        if let Some((name, kind @ ("saveexec" | "wrexec"))) = stem.split_once('_') {
            let before = Some(self.exec().ballot()).filter(|before| before.ty() == format.ty())?;
            let after = self.flagged(bits::logic(name, x?, before)?);
            self.registers.set(Register::EXEC, after.lane_bit());
            return self
                .write_uniform(operands.dst?, if kind == "saveexec" { before } else { after });
        }

        let (b, scc) = (self.b, self.registers.get(Register::SCC));
        let old = operands.dst.and_then(|dst| self.read_uniform(dst, format.ty()));
        // Counts, bit numbers and field descriptions have 32 bits, whatever the format.
        let [first_word, second_word] =
            [0, 1].map(|index| self.scalar_source(operands, index, Format::U32));
        let result = match stem {
            "mov" => x?,
            "movk" => immediate,
            "cmov" => scc.select(x?, old?),
            "cmovk" => scc.select(immediate, old?),
            "cselect" => scc.select(x?, y?),
            "getpc" => self.image() + self.program.text.distance(self.pc).wrapping_add(4),
            "add" if format.is_signed() => {
                self.with_scc(bits::with_signed_overflow(Alu::Add, x?, y?))
            }
            "sub" if format.is_signed() => {
                self.with_scc(bits::with_signed_overflow(Alu::Sub, x?, y?))
            }
            "addk" => self.with_scc(bits::with_signed_overflow(Alu::Add, old?, immediate)),
            "add" => self.with_scc(bits::add_with_carry(x?, y?, b.bool(false))),
            "addc" => self.with_scc(bits::add_with_carry(x?, y?, scc)),
            "sub" => self.with_scc(bits::subtract_with_borrow(x?, y?, b.bool(false))),
            "subb" => self.with_scc(bits::subtract_with_borrow(x?, y?, scc)),
            "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
                let count: u32 = stem[4..5].parse().ok()?;
                let shifted = x? << count;
                self.with_scc((shifted + y?, shifted.carry(y?) | (x? >> (32 - count)).is_nonzero()))
            }
            "add_nc" => x? + y?,
            "sub_nc" => x? - y?,
            "mul" => x? * y?,
            "mulk" => old? * immediate,
            "mul_hi" => bits::multiply_high(format, x?, y?),
            "min" => self.with_scc((format.min(x?, y?), format.compare("lt", x?, y?)?)),
            "max" => self.with_scc((format.max(x?, y?), format.compare("gt", x?, y?)?)),
            "abs" | "absdiff" => {
                let value = if stem == "abs" { x? } else { x? - y? };
                self.flagged(value.smax(b.b32(0) - value))
            }
            "not" => self.flagged(!x?),
            "lshl" | "lshr" | "ashr" => self.flagged(x?.binary(bits::shift(stem)?, second_word?)),
            "bfm" => bits::low_mask(x?, first_word?) << second_word?,
            "bfe" => {
                let (offset, width) = (second_word? & (format.bits - 1), second_word?.field(16, 7));
                let all = if format.is_signed() { x?.ashr(offset) } else { x? >> offset };
                self.flagged(
                    width.ult(format.bits).select(bits::extract(format, x?, offset, width), all),
                )
            }
            "wqm" => {
                let pairs = x? | (x? >> 2);
                self.flagged(((pairs | (pairs >> 1)) & 0x1111_1111_1111_1111u64) * 15)
            }
            "quadmask" => {
                let quad = |i| x.map(|x| x.field(4 * i, 4).is_nonzero().select(x.like(1 << i), 0));
                self.flagged(
                    (0..format.bits / 4).try_fold(x?.like(0), |mask, i| Some(mask | quad(i)?))?,
                )
            }
            "bitreplicate_b64" => {
                let masks = [
                    0x0000_ffff_0000_ffffu64,
                    0x00ff_00ff_00ff_00ff,
                    0x0f0f_0f0f_0f0f_0f0f,
                    0x3333_3333_3333_3333,
                    0x5555_5555_5555_5555,
                ];
                let steps = [16, 8, 4, 2, 1].into_iter().zip(masks);
                steps.fold(x?.zext(), |spread, (step, mask)| (spread | (spread << step)) & mask) * 3
            }
            "brev" => x?.unary(Alu::BitReverse),
            "bcnt0_i32" => self.flagged((!x?).popcount()),
            "bcnt1_i32" => self.flagged(x?.popcount()),
            "ff0_i32" => bits::find_bit(Alu::Ctz, !x?),
            "ff1_i32" => bits::find_bit(Alu::Ctz, x?),
            "flbit_i32" if format.is_signed() => bits::find_sign_change(x?),
            "flbit_i32" => bits::find_bit(Alu::Clz, x?),
            "sext_i32" => format.extend(x?),
            "bitset0" => old? & !(old?.like(1) << first_word?),
            "bitset1" => old? | (old?.like(1) << first_word?),
            "bitcmp0" | "bitcmp1" => {
                self.set_scc(((x? >> second_word?) & 1).equals(u32::from(stem == "bitcmp1")));
                return Some(());
            }
            "pack_ll_b32" => bits::pack_halves(first_word?, second_word?),
            "pack_lh_b32" => bits::pack_halves(first_word?, second_word? >> 16),
            "pack_hl_b32" => bits::pack_halves(first_word? >> 16, second_word?),
            "pack_hh_b32" => bits::pack_halves(first_word? >> 16, second_word? >> 16),
            _ => self.flagged(bits::logic(stem, x?, y?)?),
        };
        self.write_uniform(operands.dst?, result)
    }

    /// A move in which `m0` is added to the number of the source or of the destination.
    fn move_indexed(&mut self, name: &str, operands: &Operands) -> Option<()> {
        let (stem, format) = Format::split(name)?;
        let indexed =
            if stem == "movrels" { operands.sources.first()?.operand } else { operands.dst? };
        let Operand::Scalar(regs) = indexed else { return None };
        let (index, mut value) =
            (self.registers.get(Register::M0), self.scalar_source(operands, 0, format)?);
        for offset in (0..sreg::VCC_LO.checked_sub(regs.first)?).step_by(regs.count.into()) {
            let (is_meant, old) = (
                index.equals(u32::from(offset)),
                self.read_words(indexed, offset.into(), format.ty())?,
            );
            match stem {
                "movrels" => value = is_meant.select(old, value),
                _ => {
                    self.write_scalar_words(indexed, offset.into(), is_meant.select(value, old))?
                }
            }
        }
        if stem == "movrels" { self.write_uniform(operands.dst?, value) } else { Some(()) }
    }

    fn get_hardware_register(&mut self, operands: &Operands) -> Option<()> {
        let (field, is_gfx12) = (HardwareField::new(operands.simm16), self.generation() >= 12);
        let contents = match field.register {
            HardwareField::MODE => self.b.b32(self.mode.register),
            HardwareField::APERTURES if !is_gfx12 => {
                self.b.b32(LDS_APERTURE | PRIVATE_APERTURE >> 16)
            }
            HardwareField::SHADER_CYCLES if is_gfx12 => self.cycles().lo(),
            HardwareField::SHADER_CYCLES_HIGH if is_gfx12 => self.cycles().hi(),
            HardwareField::SHADER_CYCLES => self.cycles().lo().field(0, 20),
            // Every wave claims to run in the first slot of the first compute unit.
            id if HardwareField::HW_IDS.contains(&id) => self.b.b32(0),
            _ => return None,
        };
        self.write_uniform(operands.dst?, contents.field(field.offset, field.width))
    }

    fn set_hardware_register(&mut self, operands: &Operands) -> Option<()> {
        let field = HardwareField::new(operands.simm16);
        if field.register == HardwareField::MODE {
            let value = self.scalar_source(operands, 0, Format::U32)?.constant()?;
            self.mode.set_field(field.offset, field.width, value as u32);
            return Some(());
        }
        // Private memory is a space of its own, wherever the wave believes it to be.
        (HardwareField::FLAT_SCRATCH.contains(&field.register)
            || field.register == HardwareField::SCHEDULING_MODE)
            .then_some(())
    }

    fn set_register_index(&mut self, operands: &Operands) -> Option<()> {
        let index = self.scalar_source(operands, 0, Format::U32)? & 0xff;
        let m0 = (self.registers.get(Register::M0) & !0xff) | index;
        self.registers.set(Register::M0, m0);
        Some(())
    }
}
