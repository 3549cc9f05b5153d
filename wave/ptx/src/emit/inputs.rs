//! What a wave knows from its start.

use std::mem::offset_of;

use amd_common::hostcall::HostcallBuffer;
use wave_ir::Type::{B32, B64};
use wave_ir::{Axis, Input, LDS_APERTURE, PRIVATE_APERTURE, Segment, Type, Width};

use super::Emitter;
use super::text::{Reg, make, put};
use crate::{Header, Shards};

/// Where a segment is.
enum Place {
    /// At this offset in the parameter.
    Parameter(usize),
    /// Where the header's field at this offset points.
    Pointed(usize),
}

impl Place {
    fn of(segment: Segment) -> Place {
        match segment {
            Segment::Kernarg => Place::Parameter(size_of::<Header>()),
            Segment::Packet => Place::Parameter(offset_of!(Header, packet)),
            Segment::Queue => Place::Pointed(offset_of!(Header, queue)),
            Segment::Image => Place::Pointed(offset_of!(Header, image)),
            Segment::View => unreachable!("kernels here are not displaced"),
        }
    }
}

impl Emitter<'_> {
    pub(super) fn header(&mut self, ty: Type, offset: usize) -> Reg {
        make!(self, ty, "ld.param.{ty}", "[launch+{offset}]")
    }

    pub(super) fn workgroup_id(&mut self, axis: Axis) -> Reg {
        let first = self.header(B32, offset_of!(Header, first_workgroup) + 4 * axis as usize);
        let block = make!(self, B32, "mov.u32", "%ctaid.{axis}");
        make!(self, B32, "add.u32", "{block}, {first}")
    }

    /// The number in its wave of one of the thread's lanes.
    pub(super) fn lane_id(&mut self, lane: u32) -> Reg {
        let thread = make!(self, B32, "mov.u32", "%tid.x");
        let first = make!(self, B32, "and.b32", "{thread}, {}", self.threads_per_wave() - 1);
        make!(self, B32, "or.b32", "{first}, {}", 32 * lane)
    }

    fn threads_per_wave(&self) -> u32 {
        self.function.wave_size() / self.plan.lanes
    }

    pub(super) fn input(&mut self, to: Reg, input: Input, lane: u32) {
        let value = match input {
            Input::LaneId => self.lane_id(lane),
            Input::WaveId => {
                let thread = make!(self, B32, "mov.u32", "%tid.x");
                make!(self, B32, "shr.u32", "{thread}, {}", self.threads_per_wave().ilog2())
            }
            Input::WorkgroupId(axis) => self.workgroup_id(axis),
            Input::Address(segment) => match Place::of(segment) {
                Place::Parameter(offset) => {
                    let parameter = make!(self, B64, "mov.u64", "launch");
                    let start = make!(self, B64, "cvta.param.u64", "{parameter}");
                    make!(self, B64, "add.u64", "{start}, {offset}")
                }
                Place::Pointed(field) => self.header(B64, field),
            },
            Input::Exec | Input::LocalId(_) | Input::WaveCount => {
                unreachable!("the shape is known")
            }
        };
        self.copy(to, value);
    }

    fn pick_shard(&mut self, table: Reg, Shards { count, per_multiprocessor, .. }: Shards) {
        let (multiprocessor, warp) =
            (make!(self, B32, "mov.u32", "%smid"), make!(self, B32, "mov.u32", "%warpid"));
        let group = make!(self, B32, "shr.u32", "{warp}, {}", Shards::WARPS.ilog2());
        let place =
            make!(self, B32, "mad.lo.u32", "{multiprocessor}, {per_multiprocessor}, {group}");
        let shard = make!(self, B32, "rem.u32", "{place}, {count}");
        put!(self, "mad.lo.u32 {table}, {shard}, {}, {table}", HostcallBuffer::CONTROL_BYTES);
    }

    pub(super) fn fixed(&mut self, to: Reg, segment: Segment, offset: u32, width: Width) {
        let bytes = width.bytes();
        if bytes == 8 || !offset.is_multiple_of(bytes) {
            let (half, step) = (Width::ALL[width as usize - 1], bytes / 2);
            let [low, high] = [offset, offset + step].map(|offset| {
                let part = self.text.register(B32);
                self.fixed(part, segment, offset, half);
                part
            });
            return match width {
                Width::B64 => put!(self, "mov.b64 {to}, {{{low}, {high}}}"),
                _ => put!(self, "bfi.b32 {to}, {high}, {low}, {0}, {0}", 8 * step),
            };
        }
        match (segment, offset, Place::of(segment)) {
            // Compilers round a load of the last argument up.
            (Segment::Kernarg, ..) if offset >= self.variant.kernarg_bytes => {
                put!(self, "mov.b32 {to}, 0")
            }
            (Segment::Queue, 64, _) => put!(self, "mov.b32 {to}, {LDS_APERTURE}"),
            (Segment::Queue, 68, _) => put!(self, "mov.b32 {to}, {PRIVATE_APERTURE}"),
            (Segment::Queue, ..) => put!(self, "mov.b32 {to}, 0"),
            (.., Place::Parameter(start)) => {
                put!(self, "ld.param.u{width} {to}, [launch+{}]", start + offset as usize);
                let is_here =
                    |shards: &Shards| (segment, offset) == (Segment::Kernarg, shards.argument);
                self.variant
                    .hostcall
                    .into_iter()
                    .filter(is_here)
                    .for_each(|shards| self.pick_shard(to, shards));
            }
            (.., Place::Pointed(field)) => {
                let start = self.header(B64, field);
                put!(self, "ld.global.nc.u{width} {to}, [{start}+{offset}]");
            }
        }
    }
}
