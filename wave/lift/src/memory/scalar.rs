//! Scalar memory instructions.

use wave_decode::Smem;
use wave_ir::{Access, Op, Space, Type, Width};

use super::Action;
use crate::wave::Wave;

impl Wave<'_> {
    pub(crate) fn scalar_memory(&mut self, name: &str, smem: &Smem) -> Option<()> {
        let b = self.b;
        match name {
            "memtime" => return self.write_uniform(smem.data?, self.cycles()),
            "memrealtime" => {
                return self.write_uniform(smem.data?, b.inst(Op::Clock, Type::B64, &[]));
            }
            _ if name.starts_with("dcache_") || name == "gl1_inv" => return Some(()),
            _ => {}
        }
        let (base, is_buffer) = (smem.base?, name.starts_with("buffer_"));
        let action = Action::parse(
            name.trim_start_matches("buffer_"),
            smem.data,
            smem.data,
            smem.policy,
            0,
        )?;
        let start =
            if is_buffer { self.resource_base(base)? } else { self.read_uniform(base, Type::B64)? };
        let offset = self.offset_from(smem.soffset)?.zext() + smem.offset;
        let limit = if is_buffer {
            let stride = self.read_word(base, 1)?.field(16, 14).umax(1);
            Some(self.read_word(base, 2)?.zext() * stride.zext())
        } else {
            None
        };
        let (pc, widest) = (self.pc, if is_buffer { Width::B32 } else { Width::B64 });
        let access =
            |width, coherent| Access { space: Space::Global, width, coherent, half: None, pc };
        let in_range = |piece: u32| limit.map_or(b.bool(true), |limit| (offset + piece).ult(limit));
        // What changes memory is done by one lane, whichever are on.
        let one_lane = self.lane_id().equals(0);
        match action {
            Action::Load { transfer, into, coherent, .. } => {
                transfer.pieces(widest).try_for_each(|(piece, width)| {
                    let value = b.inst(
                        Op::Load(access(width, coherent)),
                        width.ty(),
                        &[in_range(piece), start + offset + piece],
                    );
                    let value =
                        if transfer.signed { value.sign_extend(8 * transfer.bytes) } else { value };
                    self.write_scalar_words(into, piece / 4, in_range(piece).select(value, 0))
                })
            }
            Action::Store { transfer, from } => {
                transfer.pieces(widest).try_for_each(|(piece, width)| {
                    let data = self.read_words(from, piece / 4, width.ty())?;
                    b.effect(
                        Op::Store(access(width, false)),
                        &[one_lane & in_range(piece), start + offset + piece, data],
                    );
                    Some(())
                })
            }
            Action::Atomic { op, width, data, expected, into } => {
                let mut args = vec![one_lane & in_range(0), start + offset];
                for (operand, word) in [(data, 0)].into_iter().chain(expected) {
                    args.push(self.read_words(operand, word, width.ty())?);
                }
                let old = b.inst(Op::Atomic(op, access(width, false)), width.ty(), &args);
                let old = if width == Width::B64 {
                    old.lo().read_lane(0).pack(old.hi().read_lane(0))
                } else {
                    old.read_lane(0)
                };
                into.map_or(Some(()), |into| self.write_uniform(into, in_range(0).select(old, 0)))
            }
            Action::LoadToLds { .. } | Action::Update { .. } => None,
        }
    }
}
