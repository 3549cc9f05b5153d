//! Scalar memory instructions.

use wave_decode::Smem;
use wave_ir::{Access, Op, Space, Type, Width};

use super::Transfer;
use crate::wave::Wave;

impl Wave<'_> {
    pub(crate) fn scalar_memory(&mut self, name: &str, smem: &Smem) -> Option<()> {
        let b = self.b;
        let (size, is_buffer) = match name {
            "memtime" => return self.write_uniform(smem.data?, self.cycles()),
            "memrealtime" => {
                return self.write_uniform(smem.data?, b.inst(Op::Clock, Type::B64, &[]));
            }
            "dcache_inv" | "dcache_inv_vol" | "dcache_wb" | "dcache_wb_vol" | "gl1_inv" => {
                return Some(());
            }
            _ => (
                name.trim_start_matches("buffer_").strip_prefix("load_")?,
                name.starts_with("buffer_"),
            ),
        };
        let base = smem.base?;
        let start =
            if is_buffer { self.resource_base(base)? } else { self.read_uniform(base, Type::B64)? };
        let offset = self.offset_from(smem.soffset)?.zext() + smem.offset;
        let limit = if is_buffer {
            let stride = self.read_word(base, 1)?.field(16, 14).umax(1);
            Some(self.read_word(base, 2)?.zext() * stride.zext())
        } else {
            None
        };
        for (piece, width) in
            Transfer::parse(size)?.pieces(if is_buffer { Width::B32 } else { Width::B64 })
        {
            let in_range = limit.map_or(b.bool(true), |limit| (offset + piece).ult(limit));
            let access =
                Access { space: Space::Global, width, coherent: smem.glc, half: None, pc: self.pc };
            let value = b.inst(Op::Load(access), width.ty(), &[in_range, start + offset + piece]);
            self.write_scalar_words(smem.data?, piece / 4, in_range.select(value, 0))?;
        }
        Some(())
    }
}
