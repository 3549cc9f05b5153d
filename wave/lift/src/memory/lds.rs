//! DS instructions: LDS, and the lane shuffles that use its crossbar.

use wave_decode::Ds;
use wave_ir::{Access, Alu, AtomicOp, Expr, Op, Space, Type, Width};

use super::{Action, Transfer, Update, typed_atomic};
use crate::format::Format;
use crate::registers::Register;
use crate::wave::Wave;

/// The lane that each lane reads under a `ds_swizzle` pattern.
fn swizzled_lane(lane: Expr<'_>, pattern: u32) -> Expr<'_> {
    let field = |offset: u32| (pattern >> offset) & 31;
    match pattern >> 12 {
        0..8 => ((lane & (field(0) | 32)) | field(5)) ^ field(10),
        8..12 => (lane & !3) | (lane.like(pattern) >> ((lane & 3) << 1)).field(0, 2),
        12 | 13 => {
            // A rotation of the bits of the lane's number that the mask leaves free.
            let (mask, count) = (
                field(0) | 32,
                if pattern & 0x400 == 0 { field(5) } else { field(5).wrapping_neg() },
            );
            (lane & mask) | ((lane + count) & !mask & 31)
        }
        _ => {
            // The order of an FFT's butterflies.
            let reversed = lane.unary(Alu::BitReverse) >> 27;
            (lane & (field(0) | 32)) | (reversed >> field(0).count_ones())
        }
    }
}

impl<'b> Wave<'b> {
    pub(crate) fn lds(&mut self, name: &str, ds: &Ds) -> Option<()> {
        if name == "gws_barrier" {
            return self.gws_barrier(ds);
        }
        let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
        let base = match verb {
            _ if ds.gds => return None,
            "nop" => return Some(()),
            "append" | "consume" => {
                return self
                    .count_lanes(if verb == "append" { AtomicOp::Add } else { AtomicOp::Sub }, ds);
            }
            _ if rest.starts_with("addtid") => {
                (self.registers.get(Register::M0) & 0xffff) + (self.lane_id() << 2)
            }
            _ => self.read_word(ds.address?, 0)?,
        };
        let address = base + u32::from(ds.offset);
        let action = match verb {
            "swizzle" | "bpermute" | "permute" => return self.shuffle(name, ds, address),
            "read" if let Some(bits) = rest.strip_prefix("b64_tr_b") => {
                return self.transpose_from_lds(bits.parse().ok()?, address, ds.vdst?);
            }
            "read" => Action::Load {
                transfer: Transfer::parse(rest)?,
                into: ds.vdst?,
                word: 0,
                coherent: false,
            },
            "write" => Action::Store { transfer: Transfer::parse(rest)?, from: ds.data0? },
            "read2" | "read2st64" | "write2" | "write2st64" => {
                let transfer = Transfer::parse(rest)?;
                let stride = transfer.bytes * if verb.ends_with("st64") { 64 } else { 1 };
                for (i, (element, data)) in
                    (0..).zip([(ds.offset0(), ds.data0), (ds.offset1(), ds.data1)])
                {
                    let action = match ds.vdst {
                        Some(into) => Action::Load {
                            transfer,
                            into,
                            word: i * transfer.bytes / 4,
                            coherent: false,
                        },
                        None => Action::Store { transfer, from: data? },
                    };
                    self.access_at(action, Space::Lds, base + u32::from(element) * stride)?;
                }
                return Some(());
            }
            _ if let Some(update) = Update::parse(name) => {
                Action::Update { update, data: ds.data0?, into: ds.vdst }
            }
            _ => {
                let name = match verb {
                    "wrxchg" => "swap",
                    "cmpst" | "cmpstore" => "cmpswap",
                    _ => verb,
                };
                let (op, width) =
                    typed_atomic(name, Format::parse(rest.trim_start_matches("rtn_"))?)?;
                let (data, expected) = match verb {
                    "cmpst" => (ds.data1?, Some((ds.data0?, 0))),
                    "cmpstore" => (ds.data0?, Some((ds.data1?, 0))),
                    _ => (ds.data0?, None),
                };
                Action::Atomic { op, width, data, expected, into: ds.vdst }
            }
        };
        self.access_at(action, Space::Lds, address)
    }

    /// Adds or subtracts the number of lanes that are on, and gives them all what was there before.
    fn count_lanes(&mut self, op: AtomicOp, ds: &Ds) -> Option<()> {
        let (exec, lane) = (self.exec(), self.lane_id());
        let access = Access {
            space: Space::Lds,
            width: Width::B32,
            coherent: false,
            half: None,
            pc: self.pc,
        };
        let address = (self.registers.get(Register::M0) & 0xffff) + u32::from(ds.offset);
        let leader = exec & lane.equals(lane.read_first(exec));
        let old = self.b.inst(
            Op::Atomic(op, access),
            Type::B32,
            &[leader, address, exec.ballot().popcount()],
        );
        self.write_words(ds.vdst?, 0, exec, old.read_first(exec))
    }

    /// Lanes that are switched off send 0, unless the name says to fetch from inactive ones.
    fn shuffle(&mut self, name: &str, ds: &Ds, address: Expr<'b>) -> Option<()> {
        let (exec, lane, source) = (self.exec(), self.lane_id(), ds.data0.or(ds.address)?);
        let data = self.read_word(source, 0)?;
        // On gfx10 and gfx11 the crossbar is 32 lanes wide, even for a wave of 64.
        let addressed = if matches!(self.generation(), 10 | 11) {
            address.field(2, 5) | (lane & 32)
        } else {
            address >> 2
        };
        let value = match name {
            "swizzle_b32" => exec.select(data, 0).shuffle(swizzled_lane(lane, ds.offset.into())),
            "bpermute_b32" => exec.select(data, 0).shuffle(addressed),
            "bpermute_fi_b32" => {
                self.registers.get(Wave::vector_register(source, 0)?).shuffle(addressed)
            }
            _ => self.b.inst(Op::Scatter, Type::B32, &[exec, data, addressed]),
        };
        self.write_words(ds.vdst?, 0, exec, value)
    }
}
