//! Loads that transpose a tile. Each lane names a row of it, and gets a column.

use wave_decode::Operand;
use wave_ir::{Access, Expr, Op, Space, Type, Width};

use crate::wave::Wave;

impl<'b> Wave<'b> {
    /// The tiles are of eight lanes. A wave of 64 only has the first 32 lanes' rows, and its halves share each column.
    pub(super) fn transpose_from_global(
        &mut self,
        bits: u32,
        rows: Expr<'b>,
        into: Operand,
    ) -> Option<()> {
        let (lane, count) = (self.lane_id(), 256 / self.b.wave_size());
        let first = (lane & 24) + (lane >> 5) * count;
        let row = |n: u32| rows.lo().shuffle(first + n).pack(rows.hi().shuffle(first + n));
        self.load_column(
            Space::Global,
            bits,
            lane & 7,
            &(0..count).map(row).collect::<Vec<_>>(),
            into,
        )
    }

    /// The tiles are of 16 lanes and 16 columns, so with 64 bits a lane, some lanes share each row.
    pub(super) fn transpose_from_lds(
        &mut self,
        bits: u32,
        rows: Expr<'b>,
        into: Operand,
    ) -> Option<()> {
        let (lane, count) = (self.lane_id(), 64 / bits);
        let first = (lane & !15) + ((lane & 15) >> count.ilog2());
        let row = |n: u32| rows.shuffle(first + n * 16 / count);
        self.load_column(
            Space::Lds,
            bits,
            lane & (count - 1),
            &(0..count).map(row).collect::<Vec<_>>(),
            into,
        )
    }

    /// Loads element `column` from each of the addresses in `rows`, and packs them.
    fn load_column(
        &mut self,
        space: Space,
        bits: u32,
        column: Expr<'b>,
        rows: &[Expr<'b>],
        into: Operand,
    ) -> Option<()> {
        let (exec, offset) = (self.exec(), column * bits);
        let width = if bits == 16 { Width::B16 } else { Width::B8 };
        let access = Access { space, width, coherent: false, half: None, pc: self.pc };
        let bytes = if space == Space::Global { (offset >> 3).zext() } else { offset >> 3 };
        (0..).zip(rows.chunks(32 / bits as usize)).try_for_each(|(word, rows)| {
            let packed =
                (0..).zip(rows).fold(self.b.b32(0), |packed, (position, &row): (u32, _)| {
                    let element = self.b.inst(Op::Load(access), Type::B32, &[exec, row + bytes]);
                    packed | ((element >> (offset & 7)).field(0, bits) << (position * bits))
                });
            self.write_words(into, word, exec, packed)
        })
    }
}
