//! Builds a kernel's argument segment in two steps: the API packs the explicit arguments while the
//! caller's pointers are valid, and the backend adds the hidden ones when it dispatches.

use std::ffi::c_void;
use std::slice;

use smallvec::SmallVec;

use super::{HiddenKind, KernelMetadata};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The grid in work-items, not workgroups. No axis is 0.
    pub grid: [u32; 3],
    /// The workgroup in work-items. No axis is 0.
    pub workgroup: [u16; 3],
    /// LDS bytes on top of the kernel's fixed ones.
    pub dynamic_lds_bytes: u32,
}

impl Geometry {
    /// The grid in workgroups, partial ones included.
    pub fn workgroups(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.workgroup[axis].into()))
    }
}

/// The explicit arguments of one launch, each at its offset in the argument segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments(SmallVec<[u8; 128]>);

impl Arguments {
    /// The start of the argument segment, up to the end of the last explicit argument.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Why some values are not a kernel's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants and their fields")]
pub enum ArgumentsError {
    #[error("the pointer to kernel argument {index} is null")]
    Null { index: usize },
    #[error("the kernel takes {expected} arguments, but {given} were given")]
    Count { expected: usize, given: usize },
    #[error("kernel argument {index} takes {expected} bytes, but {given} were given")]
    Size { index: usize, expected: usize, given: usize },
    #[error("the kernel's arguments take {expected} bytes, but the buffer has {given}")]
    ShortBuffer { expected: usize, given: usize },
}

/// The backend's share of the hidden arguments. Whatever a kernel does not use may stay 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceServices {
    /// See [`HiddenKind::PrintfBuffer`].
    pub printf_buffer: u64,
    /// See [`HiddenKind::HostcallBuffer`].
    pub hostcall_buffer: u64,
    /// See [`HiddenKind::MultigridSync`].
    pub multigrid_sync: u64,
    /// See [`HiddenKind::Heap`].
    pub heap: u64,
    /// See [`HiddenKind::PrivateBase`].
    pub private_base: u32,
    /// See [`HiddenKind::SharedBase`].
    pub shared_base: u32,
    /// See [`HiddenKind::QueuePointer`].
    pub queue: u64,
}

impl KernelMetadata {
    /// Bytes from the start of the argument segment to the end of the last explicit argument.
    pub fn explicit_size(&self) -> usize {
        let ends = self.arguments.iter().map(|argument| argument.offset + argument.size);
        ends.max().unwrap_or(0) as usize
    }

    /// Packs `hipLaunchKernel`'s array of one pointer per argument.
    ///
    /// # Safety
    /// `pointers` is null, or has an entry for each explicit argument, which is null or points at
    /// as many readable bytes as the argument takes.
    pub unsafe fn pack_pointers(
        &self,
        pointers: *const *const c_void,
    ) -> Result<Arguments, ArgumentsError> {
        self.pack(|index, size| {
            // SAFETY: the caller promises an entry for this index.
            let pointer = (!pointers.is_null()).then(|| unsafe { pointers.add(index).read() });
            let pointer = pointer.filter(|p| !p.is_null()).ok_or(ArgumentsError::Null { index })?;
            // SAFETY: the caller promises `size` bytes there.
            Ok(unsafe { slice::from_raw_parts(pointer.cast(), size) })
        })
    }

    /// Packs one value per argument, checking their number and sizes.
    pub fn pack_values(&self, values: &[&[u8]]) -> Result<Arguments, ArgumentsError> {
        let expected = self.arguments.len();
        if values.len() != expected {
            return Err(ArgumentsError::Count { expected, given: values.len() });
        }
        self.pack(|index, expected| match values[index] {
            value if value.len() == expected => Ok(value),
            value => Err(ArgumentsError::Size { index, expected, given: value.len() }),
        })
    }

    /// Takes arguments that are already laid out, ignoring any bytes after the last.
    pub fn pack_buffer(&self, buffer: &[u8]) -> Result<Arguments, ArgumentsError> {
        let expected = self.explicit_size();
        match buffer.get(..expected) {
            Some(bytes) => Ok(Arguments(SmallVec::from_slice(bytes))),
            None => Err(ArgumentsError::ShortBuffer { expected, given: buffer.len() }),
        }
    }

    fn pack<'a>(
        &self,
        value: impl Fn(usize, usize) -> Result<&'a [u8], ArgumentsError>,
    ) -> Result<Arguments, ArgumentsError> {
        let mut bytes = SmallVec::from_elem(0, self.explicit_size());
        for (index, argument) in self.arguments.iter().enumerate() {
            let size = argument.size as usize;
            if size != 0 {
                store(&mut bytes, argument.offset, value(index, size)?);
            }
        }
        Ok(Arguments(bytes))
    }

    /// Writes the whole argument segment: explicit arguments, hidden ones, and zeroes between.
    ///
    /// # Panics
    /// If `segment` is shorter than `kernarg_size`, or `arguments` were packed for a larger kernel.
    pub fn write_kernarg(
        &self,
        segment: &mut [u8],
        arguments: &Arguments,
        geometry: &Geometry,
        services: &DeviceServices,
    ) {
        let (explicit, rest) = segment.split_at_mut(arguments.0.len());
        explicit.copy_from_slice(&arguments.0);
        rest.fill(0);
        for hidden in &self.hidden_arguments {
            let value = hidden_value(hidden.kind, geometry, services).to_le_bytes();
            store(segment, hidden.offset, &value[..hidden.kind.size() as usize]);
        }
    }
}

fn hidden_value(kind: HiddenKind, geometry: &Geometry, services: &DeviceServices) -> u64 {
    let grid = |axis: u8| geometry.grid[usize::from(axis)];
    let group = |axis: u8| u32::from(geometry.workgroup[usize::from(axis)]);
    match kind {
        HiddenKind::BlockCount(axis) => (grid(axis) / group(axis)).into(),
        HiddenKind::GroupSize(axis) => group(axis).into(),
        HiddenKind::Remainder(axis) => (grid(axis) % group(axis)).into(),
        HiddenKind::GridDimensions => 3,
        HiddenKind::DynamicLdsSize => geometry.dynamic_lds_bytes.into(),
        HiddenKind::PrintfBuffer => services.printf_buffer,
        HiddenKind::HostcallBuffer => services.hostcall_buffer,
        HiddenKind::MultigridSync => services.multigrid_sync,
        HiddenKind::Heap => services.heap,
        HiddenKind::PrivateBase => services.private_base.into(),
        HiddenKind::SharedBase => services.shared_base.into(),
        HiddenKind::QueuePointer => services.queue,
    }
}

/// Copies `value` to `offset`, with a plain move instead of a `memcpy` call for the usual sizes.
#[inline]
fn store(segment: &mut [u8], offset: u32, value: &[u8]) {
    let place = &mut segment[offset as usize..];
    match value.len() {
        2 => place[..2].copy_from_slice(value),
        4 => place[..4].copy_from_slice(value),
        8 => place[..8].copy_from_slice(value),
        size => place[..size].copy_from_slice(value),
    }
}
