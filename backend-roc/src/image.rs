//! Image descriptors, which ROCr knows how to make for every GPU.

use amd_common::device::DeviceError;
use amd_common::image::{Image, ImageKind};

use crate::agent::Gpu;
use crate::hsa::{fetch, hsa};

const READ_WRITE: u32 = 3;
const LINEAR_LAYOUT: u32 = 1;

/// `hsa_ext_image_descriptor_t`.
#[repr(C)]
pub struct Shape {
    geometry: u32,
    size: [usize; 3],
    layers: usize,
    format: [u32; 2],
}

pub fn describe(gpu: &Gpu, image: &Image) -> Result<[u32; 12], DeviceError> {
    if image.levels != 1 {
        return Err(DeviceError::Unsupported("ROCr has no textures with levels of detail".into()));
    }
    let [width, height, depth] = image.size;
    let (geometry, size, layers) = match image.kind {
        ImageKind::Line => (0, [width, 0, 0], 0),
        ImageKind::Plane => (1, [width, height, 0], 0),
        ImageKind::Volume => (2, image.size, 0),
        ImageKind::Lines => (3, [width, 0, 0], depth),
        ImageKind::Planes => (4, [width, height, 0], depth),
        ImageKind::Buffer => (5, [width, 0, 0], 0),
    };
    let shape = Shape { geometry, size, layers, format: image.format.hsa_numbers() };
    // SAFETY: the call only notes the address. The handle is the address of the descriptor, which stands alone.
    unsafe {
        let handle: u64 = fetch("describe the image", |out| {
            (hsa().hsa_ext_image_create_with_layout)(
                gpu.agent,
                &shape,
                image.address,
                READ_WRITE,
                LINEAR_LAYOUT,
                image.row_pitch,
                0,
                out,
            )
        })?;
        let words = (handle as *const [u32; 12]).read();
        (hsa().hsa_ext_image_destroy)(gpu.agent, handle)
            .or_cannot("forget the image")
            .map(|()| words)
    }
}
