//! Checked work, ready for a stream to run or a graph to keep.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use amd_common::device::{Access, Command, Launch, Region, Residence};

use crate::device::DeviceId;
use crate::graph::GraphMemory;
use crate::served::ServedLaunch;
use crate::{
    Allocation, AllocationKind, Device, DeviceError, Event, Extent, Graph, Keepsake, KernelInfo,
    MemoryError, Pattern, Result,
};

/// The most bytes that a copy from pageable memory stages, so that the host need not wait for it.
const MAX_STAGED_BYTES: usize = 1 << 20;

/// One piece of work. Making one checks it; nothing happens until a stream is given it.
#[derive(Clone)]
pub struct Operation {
    pub(crate) work: Work,
    label: [u64; 2],
    note: Option<Keepsake>,
}

/// What an [`Operation`] does.
#[allow(
    missing_docs,
    reason = "the variants are the operations of the same names, with their arguments"
)]
pub enum OperationView<'a> {
    Nothing,
    /// The grid is in blocks.
    Launch {
        kernel: &'a KernelInfo,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        arguments: &'a [u8],
        is_cooperative: bool,
    },
    Copy {
        to: Place,
        from: Place,
        extent: Extent,
    },
    Fill {
        to: Place,
        pattern: Pattern,
        extent: Extent,
    },
    Host,
    RecordEvent,
    WaitForEvent,
    /// Writes a value, or waits for one.
    Value,
    Child(&'a Graph),
    Allocate {
        address: u64,
        size: usize,
    },
    Free {
        address: u64,
    },
}

impl fmt::Display for OperationView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = |extent: &Extent| extent.width * extent.height * extent.depth;
        match self {
            Self::Nothing => f.write_str("nothing"),
            Self::Launch { kernel, grid, block, .. } => {
                write!(f, "{} on {grid:?} blocks of {block:?}", kernel.metadata().name)
            }
            Self::Copy { to, from, extent } => write!(
                f,
                "copy {} bytes from {:#x} to {:#x}",
                bytes(extent),
                from.address,
                to.address
            ),
            Self::Fill { to, extent, .. } => {
                write!(f, "fill {} bytes at {:#x}", bytes(extent), to.address)
            }
            Self::Host => f.write_str("call the host"),
            Self::RecordEvent => f.write_str("record an event"),
            Self::WaitForEvent => f.write_str("wait for an event"),
            Self::Value => f.write_str("write or await a value"),
            Self::Child(graph) => write!(f, "a graph of {} nodes", graph.nodes().len()),
            Self::Allocate { address, size } => write!(f, "allocate {size} bytes at {address:#x}"),
            Self::Free { address } => write!(f, "free {address:#x}"),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Work {
    Nothing,
    Launch { device: DeviceId, launch: Launch },
    Copy { to: Region, from: Region, extent: Extent, pace: Pace },
    Fill { to: Region, pattern: Pattern, extent: Extent, pace: Pace },
    Write { to: Region, value: u64, size: usize },
    Poll(Arc<dyn Fn() + Send + Sync>),
    Host(Arc<dyn Fn() + Send + Sync>),
    Record(Arc<Event>),
    WaitFor(Arc<Event>),
    Served(Box<ServedLaunch>),
    Child(Arc<Graph>),
    Allocate(Arc<GraphMemory>, usize),
    Free(Arc<GraphMemory>),
}

/// When HIP makes the host wait for a copy or fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Not even in the blocking form, because the host cannot see the memory.
    NeverWaits,
    /// In the blocking form only.
    WaitsIfAsked,
    /// In the blocking form only, if the other form first sets the source's bytes aside.
    Staged,
    /// In both forms, because the host is free to reuse the memory on return.
    AlwaysWaits,
}

/// One end of a copy or fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The first byte.
    pub address: u64,
    /// Bytes from one row to the next.
    pub row_pitch: usize,
    /// Bytes from one slice to the next.
    pub slice_pitch: usize,
}

impl Place {
    /// A place with one row.
    pub const fn linear(address: u64) -> Self {
        Self::pitched(address, 0)
    }

    /// A place with one slice.
    pub const fn pitched(address: u64, row_pitch: usize) -> Self {
        Self { address, row_pitch, slice_pitch: 0 }
    }

    /// Finds what memory this is, and checks that `extent` stays inside it.
    pub(crate) fn resolve(
        self,
        device: &Device,
        extent: Extent,
        access: Access,
    ) -> Result<(Region, Option<Allocation>)> {
        let Self { address, row_pitch, slice_pitch } = self;
        if extent.is_empty() {
            return Ok((
                Region { address, residence: Residence::Device, row_pitch, slice_pitch },
                None,
            ));
        }
        if address == 0 {
            return Err(MemoryError::Null.into());
        }
        let out_of_bounds = MemoryError::OutOfBounds(address);
        let repeat = |needed: usize, count: usize, pitch: usize| {
            if count > 1 && pitch < needed {
                return Err(MemoryError::Pitch { pitch, needed });
            }
            let last = (count - 1).checked_mul(pitch);
            last.and_then(|last| last.checked_add(needed)).ok_or(out_of_bounds)
        };
        let span =
            repeat(repeat(extent.width, extent.height, row_pitch)?, extent.depth, slice_pitch)?;

        let mut allocation = device.shared().allocations.find(address);
        if allocation.is_some_and(|found| found.kind == AllocationKind::Reserved) {
            allocation = Some(device.shared().mappings.covering(address, span, access)?);
        }
        let limit = allocation.map_or(isize::MAX as u64, |allocation| allocation.range().end);
        if span as u64 > limit.saturating_sub(address) {
            return Err(out_of_bounds.into());
        }
        let residence = allocation.map_or(Residence::Pageable, |allocation| allocation.residence());
        Ok((Region { address, residence, row_pitch, slice_pitch }, allocation))
    }
}

impl Operation {
    /// Does nothing, which in a graph is a way to join dependencies.
    pub const NOTHING: Self = Self::new(Work::Nothing);

    /// Copies a box of bytes. The direction follows from what memory the two places are.
    pub fn copy(device: &Device, to: Place, from: Place, extent: Extent) -> Result<Self> {
        let (to, destination) = to.resolve(device, extent, Access::ReadWrite)?;
        let (from, source) = from.resolve(device, extent, Access::Read)?;
        let one_device = destination.map(|to| to.device) == source.map(|from| from.device);
        let small = extent.width.saturating_mul(extent.height).saturating_mul(extent.depth)
            <= MAX_STAGED_BYTES;
        let pace = match (to.residence, from.residence) {
            (Residence::Device, Residence::Device) if one_device => Pace::NeverWaits,
            (Residence::Device, Residence::Pageable) if small => Pace::Staged,
            (Residence::Pageable, _) | (_, Residence::Pageable) => Pace::AlwaysWaits,
            (Residence::Shared, Residence::Shared) => Pace::AlwaysWaits,
            _ => Pace::WaitsIfAsked,
        };
        Ok(Self::new(Work::Copy { to, from, extent, pace }))
    }

    /// Repeats a pattern over each row of a box, in memory that the runtime knows.
    pub fn fill(device: &Device, to: Place, pattern: Pattern, extent: Extent) -> Result<Self> {
        if !extent.width.is_multiple_of(pattern.size()) {
            return Err(MemoryError::PartialPattern(extent.width).into());
        }
        let (to, allocation) = to.resolve(device, extent, Access::ReadWrite)?;
        if allocation.is_none() && !extent.is_empty() {
            return Err(MemoryError::Unknown(to.address).into());
        }
        let hidden =
            allocation.is_none_or(|found| to.address == found.start && !found.is_host_visible());
        let pace = if hidden { Pace::NeverWaits } else { Pace::WaitsIfAsked };
        Ok(Self::new(Work::Fill { to, pattern, extent, pace }))
    }

    /// Calls a function on a runtime thread, unless the device has faulted. Later work waits for
    /// it, so it must not wait for the device itself.
    pub fn host(function: impl Fn() + Send + Sync + 'static) -> Self {
        Self::new(Work::Host(Arc::new(function)))
    }

    /// Does what [`Stream::record`](crate::Stream::record) does, each time that it is run.
    pub fn record(event: Arc<Event>) -> Self {
        Self::new(Work::Record(event))
    }

    /// Does what [`Stream::wait_for`](crate::Stream::wait_for) does, each time that it is run.
    pub fn wait_for(event: Arc<Event>) -> Self {
        Self::new(Work::WaitFor(event))
    }

    /// Attaches whatever the caller wants to find again in a captured graph.
    #[inline]
    pub fn labelled(mut self, label: [u64; 2]) -> Self {
        self.label = label;
        self
    }

    /// What it was [labelled](Self::labelled) with, or zeroes.
    pub fn label(&self) -> [u64; 2] {
        self.label
    }

    /// Attaches more than a [label](Self::labelled) holds.
    pub fn noted(self, note: Keepsake) -> Self {
        Self { note: Some(note), ..self }
    }

    /// What it was [noted](Self::noted) with, if that is a `T`.
    pub fn note<T: 'static>(&self) -> Option<&T> {
        self.note.as_ref()?.downcast_ref()
    }

    /// What it does.
    pub fn view(&self) -> OperationView<'_> {
        let place = |Region { address, row_pitch, slice_pitch, .. }| Place {
            address,
            row_pitch,
            slice_pitch,
        };
        match self.work {
            Work::Nothing => OperationView::Nothing,
            Work::Launch { ref launch, .. } => view_of(launch, false),
            Work::Served(ref served) => view_of(&served.launch, served.is_cooperative()),
            Work::Child(ref graph) => OperationView::Child(graph),
            Work::Allocate(ref memory, size) => {
                OperationView::Allocate { address: memory.address(), size }
            }
            Work::Free(ref memory) => OperationView::Free { address: memory.address() },
            Work::Copy { to, from, extent, .. } => {
                OperationView::Copy { to: place(to), from: place(from), extent }
            }
            Work::Fill { to, pattern, extent, .. } => {
                OperationView::Fill { to: place(to), pattern, extent }
            }
            Work::Write { .. } | Work::Poll(_) => OperationView::Value,
            Work::Host(_) => OperationView::Host,
            Work::Record(_) => OperationView::RecordEvent,
            Work::WaitFor(_) => OperationView::WaitForEvent,
        }
    }

    #[inline]
    pub(crate) const fn new(work: Work) -> Self {
        Self { work, label: [0; 2], note: None }
    }

    /// Whether this is a copy with the host's pageable memory at both ends.
    pub fn copies_only_pageable_memory(&self) -> bool {
        matches!(&self.work, Work::Copy { to, from, .. }
            if [to.residence, from.residence] == [Residence::Pageable; 2])
    }

    pub(crate) fn pace(&self) -> Pace {
        match self.work {
            Work::Copy { pace, .. } | Work::Fill { pace, .. } => pace,
            Work::Nothing => Pace::NeverWaits,
            _ => Pace::WaitsIfAsked,
        }
    }

    /// Whether the destination and the source of a copy are device memory.
    pub(crate) fn copy_direction(&self) -> Option<[bool; 2]> {
        let Work::Copy { to, from, .. } = &self.work else { return None };
        Some([to, from].map(|end| end.residence == Residence::Device))
    }

    pub(crate) fn graph_memory(&self) -> Option<&Arc<GraphMemory>> {
        if let Work::Allocate(memory, _) | Work::Free(memory) = &self.work {
            Some(memory)
        } else {
            None
        }
    }

    /// The only device that can run it, if there is such a one.
    #[inline]
    pub(crate) fn device(&self) -> Option<DeviceId> {
        match &self.work {
            Work::Launch { device, .. } => Some(*device),
            Work::Served(served) => Some(served.device),
            Work::Record(event) => Some(event.device().id()),
            _ => None,
        }
    }
}

fn view_of(
    Launch { kernel, geometry, arguments, .. }: &Launch,
    is_cooperative: bool,
) -> OperationView<'_> {
    let block = geometry.workgroup.map(u32::from);
    OperationView::Launch {
        kernel: kernel.info(),
        grid: geometry.workgroups(),
        block,
        shared_bytes: geometry.dynamic_lds_bytes,
        arguments: arguments.as_bytes(),
        is_cooperative,
    }
}

/// A command that calls `function`, whose panic would otherwise take the queue's thread with it.
pub(crate) fn callback(function: impl FnOnce(Result<(), DeviceError>) + Send + 'static) -> Command {
    Command::Callback(Box::new(|status| drop(catch_unwind(AssertUnwindSafe(|| function(status))))))
}
