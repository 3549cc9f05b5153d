//! Texture references: variables that hold a texture object, with the settings from which it is made when they are bound.

use std::cell::UnsafeCell;

use hip_api::{Allocation, Extent, Operation, Place};

use super::{
    ARRAY, Detail, LINEAR, MIPMAP, NORMALISED_COORDINATES, PITCHED, READ_AS_INTEGER, Reading,
    Resource, SRGB, TextureObject, View,
};
use crate::arrays::{ArrayObject, ChannelFormat, Described2D, DriverFormat, Mipmap};
use crate::devices::Context;
use crate::memory::ALIGNMENT;
use crate::params::{Address, In, Out, require};
use crate::registration::Variable;
use crate::registry::{Handle, Handled, handled};
use crate::shim::{Call, Param};
use crate::status::{Result, Status};

/// `textureReference`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Reference {
    is_normalised: u32,
    as_float: u32,
    filter: u32,
    address_modes: [u32; 3],
    format: ChannelFormat,
    is_srgb: u32,
    detail: Detail,
    object: Handle,
    channels: u32,
    driver_format: u32,
}

impl Reference {
    fn reading(&self) -> Reading {
        let Self { is_normalised, as_float, filter, address_modes, is_srgb, detail, .. } = *self;
        Reading {
            address_modes,
            filter,
            as_float,
            is_srgb,
            border: [0.0; 4],
            is_normalised,
            detail,
        }
    }
}

/// The host's side of a reference in a module that the program loaded. Its handle is the address of the struct.
pub struct ModuleReference {
    host: Box<UnsafeCell<Reference>>,
    variable: Allocation,
}

// SAFETY: only the program uses the struct, itself or through its calls.
unsafe impl Sync for ModuleReference {}

handled!(ModuleReference, InvalidSymbol);

impl ModuleReference {
    pub(crate) fn add(variable: Allocation) -> Result<Handle> {
        require(variable.size == size_of::<Reference>()).map_err(|_| Status::NotFound)?;
        // A driver-style reference reads integers as floats unless it is told otherwise.
        let host = Box::new(UnsafeCell::new(Reference { as_float: 1, ..Reference::default() }));
        let handle = host.get().expose_provenance() as Handle;
        Self::registry().add_as(handle, Self { host, variable });
        Ok(handle)
    }

    pub(crate) fn remove(handle: Handle) {
        // SAFETY: the program is done with the module, and so with this.
        let _ = Self::registry()
            .remove(handle)
            .and_then(|reference| super::destroy(unsafe { *reference.host.get() }.object));
    }
}

/// A pointer to a reference.
pub struct ReferenceArg {
    key: Handle,
    place: Out<Reference>,
}

impl Param for ReferenceArg {
    type C = *mut Reference;

    unsafe fn from_c(raw: *mut Reference, call: Call) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        Ok(Self { key: raw.addr() as Handle, place: unsafe { Out::from_c(raw, call) }? })
    }
}

impl ReferenceArg {
    fn get(&self) -> Reference {
        // SAFETY: the C caller passes one there.
        unsafe { self.place.get() }
    }

    fn change(&self, change: impl FnOnce(&mut Reference)) -> Result {
        let mut reference = self.get();
        change(&mut reference);
        self.place.set(reference);
        Ok(())
    }

    fn bound(&self) -> Result<Resource> {
        Ok(TextureObject::registry().get(self.get().object)?.resource)
    }

    /// Makes a texture object, and gives it to the current device's copy of the variable.
    fn bind(&self, resource: Resource, view: Option<View>) -> Result {
        let device = Context::current()?;
        let of_module =
            ModuleReference::registry().get(self.key).map(|reference| reference.variable);
        let variable = of_module.or_else(|_| Variable::registry().get(self.key)?.memory(device))?;
        let old = self.get();
        let new = Reference { object: super::add(resource, old.reading(), view)?, ..old };
        self.place.set(new);
        let (to, from) = (Place::linear(variable.start), Place::linear(self.key));
        // SAFETY: the copy waits, and both ends hold a reference.
        unsafe {
            device.null_stream.run(Operation::copy(
                device,
                to,
                from,
                Extent::linear(size_of::<Reference>()),
            )?)
        }?;
        self.release(old.object, device);
        Ok(())
    }

    /// Destroys an object that was bound, unless another device's copy of the variable still has it.
    fn release(&self, object: Handle, device: &Context) {
        if TextureObject::registry()
            .get(object)
            .is_ok_and(|found| found.texture.device().ordinal() == device.ordinal())
        {
            let _ = super::destroy(object);
        }
    }

    /// Binds memory from the last aligned address before it, and tells the caller how far that is.
    fn bind_memory(
        &self,
        offset: Option<Out<usize>>,
        kind: u32,
        address: Address,
        format: ChannelFormat,
        mut sizes: [usize; 3],
    ) -> Result {
        let skipped = address.non_null()?.0 as usize % ALIGNMENT;
        require(skipped == 0 || offset.is_some())?;
        Out::offer(offset, skipped);
        if kind == LINEAR {
            // The headers' default is the largest size that there is.
            let left = crate::memory::find(address)?.range().end - address.0;
            sizes[0] = sizes[0].min(left as usize) + skipped;
        }
        self.bind(Resource { kind, object: address.0 - skipped as u64, format, sizes }, None)
    }

    fn bind_as_stored(
        &self,
        kind: u32,
        object: Handle,
        stored: hip_api::TexelFormat,
        flags: u32,
    ) -> Result {
        const OVERRIDE_FORMAT: u32 = 1;
        require(flags == OVERRIDE_FORMAT)?;
        let DriverFormat { code, channels } = DriverFormat::new(stored);
        self.change(|reference| (reference.driver_format, reference.channels) = (code, channels))?;
        self.bind(Resource { kind, object, ..Resource::default() }, None)
    }
}

pub fn reference_of(out: Out<Handle>, symbol: Handle) -> Result {
    Variable::registry().get(symbol).and_then(|_| out.give(symbol))
}

pub fn bind_linear(
    offset: Option<Out<usize>>,
    reference: ReferenceArg,
    address: Address,
    In(format): In<ChannelFormat>,
    size: usize,
) -> Result {
    reference.bind_memory(offset, LINEAR, address, format, [size, 0, 0])
}

pub fn bind_pitched(
    offset: Option<Out<usize>>,
    reference: ReferenceArg,
    address: Address,
    In(format): In<ChannelFormat>,
    width: usize,
    height: usize,
    pitch: usize,
) -> Result {
    reference.bind_memory(offset, PITCHED, address, format, [width, height, pitch])
}

pub fn bind_array(
    reference: ReferenceArg,
    object: Handle,
    In(format): In<ChannelFormat>,
) -> Result {
    reference.bind(
        Resource { kind: ARRAY, object, ..Resource::default() },
        Some(View::of(format.texels()?)),
    )
}

pub fn bind_mipmap(
    reference: ReferenceArg,
    object: Handle,
    In(format): In<ChannelFormat>,
) -> Result {
    reference.bind(
        Resource { kind: MIPMAP, object, ..Resource::default() },
        Some(View::of(format.texels()?)),
    )
}

pub fn unbind(reference: ReferenceArg) -> Result {
    let _ = super::destroy(reference.get().object);
    reference.change(|reference| reference.object = 0)
}

/// As in AMD's runtime, binding is the only way to learn of an offset.
pub fn alignment_offset(out: Out<usize>, _: ReferenceArg) -> Result {
    out.give(0)
}

pub fn set_address(
    offset: Option<Out<usize>>,
    reference: ReferenceArg,
    address: Address,
    size: usize,
) -> Result {
    let Reference { driver_format: code, channels, .. } = reference.get();
    bind_linear(
        offset,
        reference,
        address,
        In(ChannelFormat::new(DriverFormat { code, channels }.texels()?)),
        size,
    )
}

pub fn set_address_2d(
    reference: ReferenceArg,
    In(Described2D { width, height, format }): In<Described2D>,
    address: Address,
    pitch: usize,
) -> Result {
    bind_pitched(
        None,
        reference,
        address,
        In(ChannelFormat::new(format.texels()?)),
        width,
        height,
        pitch,
    )
}

pub fn set_array(reference: ReferenceArg, array: Handle, flags: u32) -> Result {
    reference.bind_as_stored(
        ARRAY,
        array,
        ArrayObject::registry().get(array)?.image().format,
        flags,
    )
}

pub fn set_mipmap(reference: ReferenceArg, mipmap: Handle, flags: u32) -> Result {
    reference.bind_as_stored(
        MIPMAP,
        mipmap,
        Mipmap::registry().get(mipmap)?.array.image().format,
        flags,
    )
}

/// Gives the array or the address that is bound, if its kind is from `FIRST` to `LAST`.
pub fn bound<const FIRST: u32, const LAST: u32>(out: Out<u64>, reference: ReferenceArg) -> Result {
    let Resource { kind, object, .. } = reference.bound()?;
    require((FIRST..=LAST).contains(&kind)).and_then(|()| out.give(object))
}

pub fn address_mode(out: Out<u32>, reference: ReferenceArg, axis: u32) -> Result {
    out.give(*reference.get().address_modes.get(axis as usize).ok_or(Status::InvalidValue)?)
}

pub fn set_address_mode(reference: ReferenceArg, axis: u32, mode: u32) -> Result {
    require(axis < 3 && mode < 4)?;
    reference.change(|reference| reference.address_modes[axis as usize] = mode)
}

pub fn flags(out: Out<u32>, reference: ReferenceArg) -> Result {
    out.give(reference.get().reading().flags())
}

pub fn set_flags(reference: ReferenceArg, flags: u32) -> Result {
    require(flags & !(READ_AS_INTEGER | NORMALISED_COORDINATES | SRGB) == 0)?;
    reference.change(|reference| {
        reference.as_float = (flags & READ_AS_INTEGER == 0).into();
        reference.is_normalised = (flags & NORMALISED_COORDINATES != 0).into();
        reference.is_srgb = (flags & SRGB != 0).into();
    })
}

pub fn format(code: Out<u32>, channels: Out<u32>, reference: ReferenceArg) -> Result {
    code.set(reference.get().driver_format);
    channels.give(reference.get().channels)
}

pub fn set_format(reference: ReferenceArg, code: u32, channels: u32) -> Result {
    DriverFormat { code, channels }.texels()?;
    reference.change(|reference| (reference.driver_format, reference.channels) = (code, channels))
}

pub fn level_limits(least: Out<f32>, most: Out<f32>, reference: ReferenceArg) -> Result {
    least.set(reference.get().detail.limits[0]);
    most.give(reference.get().detail.limits[1])
}

pub fn set_level_limits(reference: ReferenceArg, least: f32, most: f32) -> Result {
    reference.change(|reference| reference.detail.limits = [least, most])
}

pub fn border(out: Out<[f32; 4]>, _: ReferenceArg) -> Result {
    out.give([0.0; 4])
}

/// A reference has no room for a colour, so only the one that it has anyway can be set.
pub fn set_border(_: ReferenceArg, In(colour): In<[f32; 4]>) -> Result {
    if colour == [0.0; 4] { Ok(()) } else { Err(Status::NotSupported) }
}

/// Defines the handlers that read and write one field, given the values that it can have.
macro_rules! plain_fields {
    ($($get:ident, $set:ident: $type:ty = $($field:ident).+, $valid:expr;)*) => {$(
        pub fn $get(out: Out<$type>, reference: ReferenceArg) -> Result {
            out.give(reference.get().$($field).+)
        }

        pub fn $set(reference: ReferenceArg, value: $type) -> Result {
            require($valid.contains(&value))?;
            reference.change(|reference| reference.$($field).+ = value)
        }
    )*};
}

plain_fields! {
    filter, set_filter: u32 = filter, 0..=1;
    max_anisotropy, set_max_anisotropy: u32 = detail.max_anisotropy, 0..=16;
    level_filter, set_level_filter: u32 = detail.filter, 0..=1;
    level_bias, set_level_bias: f32 = detail.bias, f32::MIN..=f32::MAX;
}
