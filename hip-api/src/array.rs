//! Arrays: device memory that is laid out for textures and surfaces.

use std::sync::Arc;

use amd_common::image::{IMAGE_ALIGN, MAX_BUFFER_TEXELS, MAX_IMAGE_DEPTH, MAX_IMAGE_EXTENT};

use crate::block::{Block, GuardedBlock};
use crate::{
    AllocationKind, Device, Extent, Image, ImageError, ImageKind, MemoryError, MemoryKind,
    Operation, Place, Pod, Result, Stream, TexelFormat,
};

/// Texels along up to three axes, with any levels of detail. Clones refer to the same memory, and dropping the last
/// waits for the device.
///
/// ```
/// use hip_api::{Array, ImageKind, Number, Runtime, Sampler, Settings, TexelFormat, Texture};
///
/// let runtime = Runtime::new(Settings::default())?;
/// let device = runtime.device(0)?;
/// let format = TexelFormat { channels: 1, channel_bytes: 4, number: Number::Float };
/// let array = Array::new(device, format, ImageKind::Plane, [2, 2, 1])?;
/// array.write(&[1.0f32, 2.0, 3.0, 4.0], &device.null_stream())?;
///
/// // A kernel takes this as its `hipTextureObject_t`.
/// let texture = Texture::new(&array, &Sampler::default())?;
/// # Ok::<(), hip_api::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    memory: Arc<GuardedBlock>,
    image: Image,
}

impl Array {
    /// An array with unspecified contents. `size` is as in an [`Image`].
    pub fn new(
        device: &Device,
        format: TexelFormat,
        kind: ImageKind,
        size: [usize; 3],
    ) -> Result<Self> {
        Self::with_levels(device, format, kind, size, 1)
    }

    /// Like [`new`](Self::new), with levels of detail that are each half the size of the last.
    pub fn with_levels(
        device: &Device,
        format: TexelFormat,
        kind: ImageKind,
        size: [usize; 3],
        levels: u32,
    ) -> Result<Self> {
        let image = Image { address: 0, format, kind, size, row_pitch: 0, levels };
        check_shape(&image)?;
        let image =
            Image { row_pitch: (size[0] * format.bytes()).next_multiple_of(IMAGE_ALIGN), ..image };
        let block =
            Block::new(device, MemoryKind::Device, bytes_of(&image), AllocationKind::Array)?;
        Ok(Self {
            image: Image { address: block.start, ..image },
            memory: Arc::new(GuardedBlock(block)),
        })
    }

    /// The device that has it.
    pub fn device(&self) -> &Device {
        &self.memory.0.device
    }

    /// Its format and shape, and where it lies.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// One level of detail, as an array of its own.
    pub fn level(&self, level: u32) -> Result<Self> {
        match level < self.image.levels {
            true => Ok(Self { memory: self.memory.clone(), image: self.image.level(level) }),
            false => Err(ImageError::Levels { most: self.image.levels }.into()),
        }
    }

    /// The end of a [copy](Operation::copy) that starts at this byte, row and slice, if a box of `extent` fits there.
    pub fn place(&self, [x, y, z]: [usize; 3], extent: Extent) -> Result<Place> {
        let (Image { address, row_pitch, .. }, all) = (self.image, self.extent());
        let axes = [
            (x, extent.width, all.width),
            (y, extent.height, all.height),
            (z, extent.depth, all.depth),
        ];
        if axes.into_iter().any(|(start, count, limit)| start.saturating_add(count) > limit) {
            return Err(MemoryError::OutOfBounds(address).into());
        }
        let slice_pitch = row_pitch * all.height;
        Ok(Place {
            address: address + (x + y * row_pitch + z * slice_pitch) as u64,
            row_pitch,
            slice_pitch,
        })
    }

    /// The box of all its bytes.
    pub fn extent(&self) -> Extent {
        let [width, height, depth] = self.image.size;
        Extent { width: width * self.image.format.bytes(), height, depth }
    }

    /// Overwrites the array with rows that have no gaps, once the stream's earlier work is done, and waits for that.
    pub fn write<T: Pod>(&self, values: &[T], stream: &Stream) -> Result {
        let (ours, theirs) = self.ends(values)?;
        // SAFETY: the slice is borrowed for the whole wait.
        unsafe { stream.run_alone(Operation::copy(self.device(), ours, theirs, self.extent())?) }
    }

    /// The reverse of [`write`](Self::write).
    pub fn read<T: Pod>(&self, values: &mut [T], stream: &Stream) -> Result {
        let (ours, theirs) = self.ends(std::ptr::from_mut(values))?;
        // SAFETY: the slice is borrowed for the whole wait, and any bytes are a valid `T`.
        unsafe { stream.run_alone(Operation::copy(self.device(), theirs, ours, self.extent())?) }
    }

    fn ends<T>(&self, values: *const [T]) -> Result<(Place, Place)> {
        let extent @ Extent { width, height, depth } = self.extent();
        if values.len() * size_of::<T>() != width * height * depth {
            return Err(MemoryError::LengthMismatch {
                to: width * height * depth / size_of::<T>().max(1),
                from: values.len(),
            }
            .into());
        }
        Ok((
            self.place([0; 3], extent)?,
            Place {
                address: values.expose_provenance() as u64,
                row_pitch: width,
                slice_pitch: width * height,
            },
        ))
    }
}

/// How many bytes an image spans.
fn bytes_of(image: &Image) -> usize {
    match image.levels {
        1 => image.row_pitch * image.size[1] * image.size[2],
        levels => (image.level(levels).address - image.address) as usize,
    }
}

/// Checks all of an image but where it lies.
pub(crate) fn check_shape(
    &Image { format, kind, size, levels, .. }: &Image,
) -> Result<(), ImageError> {
    let limit = match kind {
        ImageKind::Buffer => [MAX_BUFFER_TEXELS, 1, 1],
        ImageKind::Line => [MAX_IMAGE_EXTENT, 1, 1],
        ImageKind::Lines => [MAX_IMAGE_EXTENT, 1, MAX_IMAGE_DEPTH],
        ImageKind::Plane => [MAX_IMAGE_EXTENT, MAX_IMAGE_EXTENT, 1],
        ImageKind::Volume | ImageKind::Planes => {
            [MAX_IMAGE_EXTENT, MAX_IMAGE_EXTENT, MAX_IMAGE_DEPTH]
        }
    };
    if !format.exists() {
        return Err(ImageError::Format(format));
    }
    if (0..3).any(|axis| !(1..=limit[axis]).contains(&size[axis])) {
        return Err(ImageError::Size { size, limit });
    }
    let most = 1 + size[..if kind == ImageKind::Volume { 3 } else { 2 }]
        .iter()
        .fold(1, |most, &extent| extent.max(most))
        .ilog2();
    if (1..=most).contains(&levels) { Ok(()) } else { Err(ImageError::Levels { most }) }
}
