//! Texture and surface objects. A handle is the address that kernels are given.

mod descriptions;
mod references;

use hip_api::Texture;

pub use self::descriptions::*;
pub use self::references::*;
use crate::arrays::{ArrayObject, SURFACE};
use crate::params::{In, Out, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::{Result, Status};

/// A texture or a surface, with what it was made from.
pub struct TextureObject {
    pub(crate) texture: Texture,
    resource: Resource,
    reading: Reading,
    view: View,
}

handled!(TextureObject, InvalidValue);

fn add(resource: Resource, reading: Reading, view: Option<View>) -> Result<Handle> {
    let texture = resource.texture(&reading, view.as_ref())?;
    let handle = texture.address();
    TextureObject::registry().add_as(
        handle,
        TextureObject { texture, resource, reading, view: view.unwrap_or_default() },
    );
    Ok(handle)
}

pub fn create(
    out: Out<Handle>,
    In(resource): In<Resource>,
    In(reading): In<Reading>,
    view: Option<In<View>>,
) -> Result {
    out.give(add(resource, reading, view.map(|In(view)| view))?)
}

pub fn create_for_driver(
    out: Out<Handle>,
    In(resource): In<DriverResource>,
    In(reading): In<DriverReading>,
    view: Option<In<View>>,
) -> Result {
    create(out, In(resource.try_into()?), In(reading.into()), view)
}

pub fn create_surface(out: Out<Handle>, In(resource): In<Resource>) -> Result {
    let flags =
        ArrayObject::registry().get(resource.array().ok_or(Status::InvalidValue)?)?.described.flags;
    require(flags == 0 || flags & SURFACE != 0)?;
    out.give(add(resource, Reading::default(), None)?)
}

pub fn destroy(handle: Handle) -> Result {
    if handle == 0 { Ok(()) } else { TextureObject::registry().remove(handle).map(drop) }
}

pub fn resource<T: TryFrom<Resource>>(out: Out<T>, object: Ref<TextureObject>) -> Result {
    out.give(object.resource.try_into().map_err(|_| Status::InvalidValue)?)
}

pub fn reading<T: From<Reading>>(out: Out<T>, object: Ref<TextureObject>) -> Result {
    out.give(object.reading.into())
}

pub fn view(out: Out<View>, object: Ref<TextureObject>) -> Result {
    out.give(object.view)
}
