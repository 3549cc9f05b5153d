//! DS instructions: LDS, and the lane shuffles that use its crossbar.

use wave_decode::Ds;
use wave_ir::{Alu, AtomicOp, Expr, Op, Space, Type};

use super::{Action, Transfer, Update, typed_atomic};
use crate::format::Format;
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
        let (verb, rest) = name.split_once('_').filter(|_| !ds.gds)?;
        let base = self.read_word(ds.address?, 0)?;
        let address = base + u32::from(ds.offset);
        let action = match verb {
            "swizzle" | "bpermute" | "permute" => return self.shuffle(verb, ds, address),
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
                    "cmpst" => "cmpswap",
                    _ => verb,
                };
                let (op, width) =
                    typed_atomic(name, Format::parse(rest.trim_start_matches("rtn_"))?)?;
                // Unlike the other units, this one takes the expected value first.
                let (data, expected) = if op == AtomicOp::CompareSwap {
                    (ds.data1?, Some((ds.data0?, 0)))
                } else {
                    (ds.data0?, None)
                };
                Action::Atomic { op, width, data, expected, into: ds.vdst }
            }
        };
        self.access_at(action, Space::Lds, address)
    }

    /// Lanes that are switched off send 0.
    fn shuffle(&mut self, verb: &str, ds: &Ds, address: Expr<'b>) -> Option<()> {
        let (exec, lane) = (self.exec(), self.lane_id());
        let data = self.read_word(if verb == "swizzle" { ds.address? } else { ds.data0? }, 0)?;
        // From gfx10 on the crossbar is 32 lanes wide, even for a wave of 64.
        let addressed =
            if self.generation() >= 10 { address.field(2, 5) | (lane & 32) } else { address >> 2 };
        let value = match verb {
            "swizzle" => exec.select(data, 0).shuffle(swizzled_lane(lane, ds.offset.into())),
            "bpermute" => exec.select(data, 0).shuffle(addressed),
            _ => self.b.inst(Op::Scatter, Type::B32, &[exec, data, addressed]),
        };
        self.write_words(ds.vdst?, 0, exec, value)
    }
}
