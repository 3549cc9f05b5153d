//! The kernel entries of the `AMDGPU` metadata note.

use std::fmt::Display;

use bytes::Bytes;

use super::CodeError;
use super::error::{at_most, printable};
use super::msgpack::Cursor;
use crate::kernel::{
    Argument, ArgumentKind, HiddenArgument, HiddenKind, KernelMetadata, MAX_KERNARG_BYTES,
};

/// Each kernel's name and undecoded entry. Linking several objects leaves a note from each.
pub(super) fn list_kernels(notes: &[Bytes]) -> Result<Vec<(Bytes, Bytes)>, CodeError> {
    let mut kernels = Vec::new();
    for note in notes {
        Cursor(note).map(|cursor, key| match key {
            b"amdhsa.kernels" => cursor.array(|cursor| {
                let (entry, mut name) = (cursor.0, None);
                cursor.map(|cursor, key| match key {
                    b".name" => cursor.text().map(|text| name = Some(text)),
                    _ => cursor.skip(),
                })?;
                let name = name.ok_or_else(|| CodeError::corrupt("a kernel has no name"))?;
                kernels.push((note.slice_ref(name), note.slice_ref(entry)));
                Ok(())
            }),
            _ => cursor.skip(),
        })?;
    }
    Ok(kernels)
}

/// Decodes the kernel entry at the start of `entry`.
pub(super) fn parse_kernel(entry: &[u8]) -> Result<KernelMetadata, CodeError> {
    let mut kernel = KernelMetadata { max_workgroup_size: 1024, ..KernelMetadata::default() };
    // Hand-written kernels sometimes state a size that is short of their arguments.
    let mut arguments_end = 0;
    Cursor(entry).map(|cursor, key| {
        match key {
            b".name" => kernel.name = cursor.string()?,
            b".symbol" => kernel.symbol = cursor.string()?,
            b".args" => cursor.array(|cursor| {
                arguments_end = arguments_end.max(parse_argument(cursor, &mut kernel)?);
                Ok(())
            })?,
            b".kernarg_segment_size" => kernel.kernarg_size = cursor.u32()?,
            b".kernarg_segment_align" => kernel.kernarg_align = cursor.u32()?,
            b".group_segment_fixed_size" => kernel.lds_bytes = cursor.u32()?,
            b".private_segment_fixed_size" => kernel.private_bytes = cursor.u32()?,
            b".wavefront_size" => kernel.wave_size = cursor.u32()?,
            b".sgpr_count" => kernel.sgpr_count = cursor.u32()?,
            b".vgpr_count" => kernel.vgpr_count = cursor.u32()?,
            b".agpr_count" => kernel.agpr_count = cursor.u32()?,
            b".sgpr_spill_count" => kernel.sgpr_spills = cursor.u32()?,
            b".vgpr_spill_count" => kernel.vgpr_spills = cursor.u32()?,
            b".max_flat_workgroup_size" => kernel.max_workgroup_size = cursor.u32()?,
            b".reqd_workgroup_size" => kernel.required_workgroup_size = parse_shape(cursor)?,
            b".uses_dynamic_stack" => kernel.uses_dynamic_stack = cursor.flag()?,
            b".uniform_work_group_size" => kernel.uniform_workgroups = cursor.flag()?,
            _ => cursor.skip()?,
        }
        Ok(())
    })?;
    checked(kernel, arguments_end)
}

pub(super) fn checked(
    mut kernel: KernelMetadata,
    arguments_end: u64,
) -> Result<KernelMetadata, CodeError> {
    if !matches!(kernel.wave_size, 32 | 64) {
        return Err(bad_kernel(&kernel, format_args!("has waves of {} lanes", kernel.wave_size)));
    }
    let size = arguments_end.max(kernel.kernarg_size.into());
    kernel.kernarg_size = at_most(MAX_KERNARG_BYTES.into(), size, "bytes of arguments")? as u32;
    Ok(kernel)
}

pub(super) fn bad_kernel(kernel: &KernelMetadata, problem: impl Display) -> CodeError {
    CodeError::corrupt(format_args!("the kernel `{}` {problem}", kernel.name.escape_debug()))
}

fn parse_shape(cursor: &mut Cursor) -> Result<Option<[u32; 3]>, CodeError> {
    let mut sizes = Vec::new();
    cursor.array(|cursor| cursor.u32().map(|size| sizes.push(size)))?;
    Ok(<[u32; 3]>::try_from(sizes).ok().filter(|shape| !shape.contains(&0)))
}

/// Adds one argument to `kernel`, and returns the offset of its end.
fn parse_argument(cursor: &mut Cursor, kernel: &mut KernelMetadata) -> Result<u64, CodeError> {
    let (mut name, mut kind, mut offset, mut size) = (None, None, None, None);
    cursor.map(|cursor, key| {
        match key {
            b".name" => name = Some(cursor.string()?),
            b".value_kind" => kind = Some(cursor.text()?),
            b".offset" => offset = Some(cursor.u32()?),
            b".size" => size = Some(cursor.u32()?),
            _ => cursor.skip()?,
        }
        Ok(())
    })?;
    let (Some(kind), Some(offset), Some(size)) = (kind, offset, size) else {
        return Err(CodeError::corrupt("a kernel argument lacks its kind, offset or size"));
    };
    add_argument(kernel, name, kind, offset, size)
}

/// Returns the offset of the argument's end.
pub(super) fn add_argument(
    kernel: &mut KernelMetadata,
    name: Option<String>,
    kind: &[u8],
    offset: u32,
    size: u32,
) -> Result<u64, CodeError> {
    match kind.strip_prefix(b"hidden_").map(hidden_kind) {
        None => kernel.arguments.push(Argument { name, kind: explicit_kind(kind)?, offset, size }),
        Some(Some(kind)) if kind.size() == size => {
            kernel.hidden_arguments.push(HiddenArgument { kind, offset });
        }
        Some(Some(_)) => {
            let kind = printable(kind);
            return Err(CodeError::corrupt(format_args!("a `{kind}` argument has {size} bytes")));
        }
        // Padding, global offsets and OpenCL's queues: all zero in HIP.
        Some(None) => {}
    }
    Ok(u64::from(offset) + u64::from(size))
}

fn explicit_kind(name: &[u8]) -> Result<ArgumentKind, CodeError> {
    let known = ArgumentKind::ALL.into_iter().find(|kind| kind.name().as_bytes() == name);
    known.ok_or_else(|| CodeError::unsupported(format!("the argument kind `{}`", printable(name))))
}

fn hidden_kind(name: &[u8]) -> Option<HiddenKind> {
    if let [stem @ .., b'_', axis @ b'x'..=b'z'] = name {
        return match stem {
            b"block_count" => Some(HiddenKind::BlockCount(axis - b'x')),
            b"group_size" => Some(HiddenKind::GroupSize(axis - b'x')),
            b"remainder" => Some(HiddenKind::Remainder(axis - b'x')),
            _ => None,
        };
    }
    Some(match name {
        b"grid_dims" => HiddenKind::GridDimensions,
        b"dynamic_lds_size" => HiddenKind::DynamicLdsSize,
        b"printf_buffer" => HiddenKind::PrintfBuffer,
        b"hostcall_buffer" => HiddenKind::HostcallBuffer,
        b"multigrid_sync_arg" => HiddenKind::MultigridSync,
        b"heap_v1" => HiddenKind::Heap,
        b"private_base" => HiddenKind::PrivateBase,
        b"shared_base" => HiddenKind::SharedBase,
        b"queue_ptr" => HiddenKind::QueuePointer,
        _ => return None,
    })
}

/// The entries that describe the formats of buffered `printf`.
pub(super) fn list_printf_formats(notes: &[Bytes]) -> Result<Vec<&[u8]>, CodeError> {
    let mut formats = Vec::new();
    for note in notes {
        Cursor(note).map(|cursor, key| match key {
            b"amdhsa.printf" => cursor.array(|cursor| cursor.text().map(|text| formats.push(text))),
            _ => cursor.skip(),
        })?;
    }
    Ok(formats)
}
