//! Untyped buffer instructions, which are also how most targets reach private memory.

use wave_decode::Buffer;
use wave_ir::{Expr, Op, Space, Width};

use super::{Action, Place};
use crate::wave::Wave;

/// The bit of a resource's second word that interleaves the lanes' words. Only private memory is laid out so.
const SWIZZLE: u32 = 1 << 31;

/// The resource that a wave is given for its private memory: at address 0, swizzled, unbounded, indexed by lane.
pub(crate) const SCRATCH_RESOURCE: [u32; 4] = [0, SWIZZLE, u32::MAX, 1 << 23];

impl<'b> Wave<'b> {
    pub(crate) fn buffer(&mut self, name: &str, buffer: &Buffer) -> Option<()> {
        if matches!(
            name,
            "wbinvl1" | "wbinvl1_vol" | "gl0_inv" | "gl1_inv" | "invl2" | "wbl2" | "inv"
        ) {
            // The first-level cache is a workgroup's own, and a workgroup stays on one host thread.
            if name != "gl0_inv" {
                self.b.effect(Op::Fence, &[]);
            }
            return Some(());
        }
        if name.contains("_format_") {
            return self.formatted_buffer_access(name, buffer);
        }
        let action = Action::parse(name, buffer.data, buffer.data, buffer.policy, buffer.offset)
            .filter(|_| !buffer.tfe)?;
        let (b, exec, resource) = (self.b, self.exec(), buffer.resource?);
        let (base, flags, records) = (
            self.resource_base(resource)?,
            self.read_word(resource, 1)?,
            self.read_word(resource, 2)?,
        );
        let (stride, is_private) = (flags.field(16, 14), (flags & SWIZZLE).is_nonzero());
        let mut per_lane = |present: bool, word| {
            if present { self.read_word(buffer.address?, word) } else { Some(b.b32(0)) }
        };
        let index = per_lane(buffer.idxen, 0)?;
        let lane_offset = per_lane(buffer.offen, buffer.idxen.into())? + buffer.offset;
        let wave_offset = self.offset_from(buffer.soffset)?;

        // The scalar part counts the bytes of all lanes together.
        let private =
            ((self.read_word(resource, 0)? + wave_offset) >> b.wave_size().ilog2()) + lane_offset;
        let start = base + wave_offset.zext() + index.zext() * stride.zext();
        // Which check applies: of the index and the offset in its record, of the index, of nothing, or of the offset.
        let check = match self.generation() {
            10.. => self.read_word(resource, 3)?.field(28, 2),
            _ if buffer.idxen => stride.equals(0).select(b.b32(3), 1),
            _ => b.b32(3),
        };
        // Tensile counts on the scalar offset being checked, and on an offset of -1 being out of range in every word.
        let room = records - wave_offset.umin(records);
        self.access(action, Width::B32, |piece, width| {
            let ends_within = |size: Expr<'b>| {
                lane_offset.ult(size) & !(size - lane_offset).ult(piece + width.bytes())
            };
            let verdicts = [
                index.ult(records) & ends_within(stride),
                index.ult(records),
                records.is_nonzero(),
                ends_within(room),
            ];
            let in_range = (0..)
                .zip(verdicts)
                .fold(b.bool(false), |any, (i, verdict)| any | (check.equals(i) & verdict));
            [
                Place {
                    space: Space::Global,
                    mask: exec & !is_private & in_range,
                    address: start + lane_offset.zext() + piece,
                },
                Place { space: Space::Private, mask: exec & is_private, address: private + piece },
            ]
        })
    }
}
