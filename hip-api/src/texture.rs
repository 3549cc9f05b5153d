//! Textures and surfaces: what kernels are given in order to read or write an image.

use amd_common::image::IMAGE_ALIGN;

use crate::array::check_shape;
use crate::block::{Block, GuardedBlock};
use crate::{
    Access, Argument, Array, Device, Error, Extent, Image, ImageError, ImageKind, MemoryError,
    Place, Result, Sampler, TexelFormat,
};

/// What a kernel takes as a `hipTextureObject_t`, or as a `hipSurfaceObject_t`, which ignores the sampler. Dropping it
/// waits for the device.
pub struct Texture {
    descriptors: GuardedBlock,
    _array: Option<Array>,
}

impl Texture {
    /// A texture of an array, which it keeps alive.
    pub fn new(array: &Array, sampler: &Sampler) -> Result<Self> {
        Self::reading_as(array, array.image().format, sampler)
    }

    /// Like [`new`](Self::new), but the texels are read in another format of the same size. That is how integers become
    /// floats from 0 to 1.
    pub fn reading_as(array: &Array, format: TexelFormat, sampler: &Sampler) -> Result<Self> {
        if format.bytes() != array.image().format.bytes() {
            return Err(ImageError::Format(format).into());
        }
        let image = Image { format, ..*array.image() };
        check_shape(&image)?;
        Ok(Self {
            descriptors: describe(array.device(), &image, sampler)?,
            _array: Some(array.clone()),
        })
    }

    /// A texture of ordinary memory, which has to be a [buffer](ImageKind::Buffer) or a [plane](ImageKind::Plane) with
    /// one level. Like any address in a kernel's arguments, it does not keep that memory alive.
    pub fn over(device: &Device, image: &Image, sampler: &Sampler) -> Result<Self> {
        check_shape(image)?;
        if !matches!(image.kind, ImageKind::Buffer | ImageKind::Plane) || image.levels != 1 {
            return Err(ImageError::NeedsArray.into());
        }
        let extent =
            Extent { width: image.size[0] * image.format.bytes(), height: image.size[1], depth: 1 };
        let (_, memory) =
            Place::pitched(image.address, image.row_pitch).resolve(device, extent, Access::Read)?;
        let memory = memory.ok_or(MemoryError::Unknown(image.address))?;
        let address = memory.device_address + (image.address - memory.start);
        let row_pitch = if image.kind == ImageKind::Buffer {
            extent.width.next_multiple_of(IMAGE_ALIGN)
        } else {
            image.row_pitch
        };
        if let Some(amount) = [address as usize, row_pitch]
            .into_iter()
            .find(|amount| !amount.is_multiple_of(IMAGE_ALIGN))
        {
            return Err(MemoryError::Misaligned { amount, unit: IMAGE_ALIGN }.into());
        }
        if row_pitch < extent.width {
            return Err(MemoryError::Pitch { pitch: row_pitch, needed: extent.width }.into());
        }
        check_shape(&Image {
            size: [
                if image.kind == ImageKind::Buffer { 1 } else { row_pitch / image.format.bytes() },
                1,
                1,
            ],
            ..*image
        })?;
        Ok(Self {
            descriptors: describe(device, &Image { address, row_pitch, ..*image }, sampler)?,
            _array: None,
        })
    }

    /// The device whose kernels can use it.
    pub fn device(&self) -> &Device {
        &self.descriptors.0.device
    }

    /// The value that kernels are given.
    pub fn address(&self) -> u64 {
        self.descriptors.0.device_address
    }
}

impl Argument for Texture {
    fn bytes(&self) -> &[u8] {
        self.descriptors.0.device_address.bytes()
    }
}

fn describe(device: &Device, image: &Image, sampler: &Sampler) -> Result<GuardedBlock> {
    if !device.info().images {
        return Err(Error::unsupported("this device has no textures or surfaces"));
    }
    let words = [
        &device.check(device.backend().describe_image(image))?[..],
        &sampler.descriptor(image.levels, device.info().target.processor.version.major),
        &[0; 4],
    ];
    Block::holding(device, &words.concat()).map(GuardedBlock)
}
