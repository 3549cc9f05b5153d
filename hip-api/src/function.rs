//! Kernels: the checks on a launch.

use std::ops::Deref;
use std::sync::Arc;

use amd_common::device::{Kernel, Launch};
use amd_common::hostcall::PrintfFormats;
use amd_common::kernel::Geometry;
use smallvec::SmallVec;

use crate::operation::Work;
use crate::served::ServedLaunch;
use crate::{Arguments, Device, KernelInfo, LaunchError, Operation, Pod, Result};

/// A kernel of a [`Module`](crate::Module), ready for the streams of that module's device. Its
/// signature and occupancy are those of the [`KernelInfo`] that it dereferences to.
#[derive(Clone)]
pub struct Function {
    pub(crate) device: Device,
    pub(crate) kernel: Arc<dyn Kernel>,
    /// Only a kernel with buffered `printf` has them.
    pub(crate) formats: Option<Arc<PrintfFormats>>,
}

/// A value that can be passed to a kernel: plain data, or a [`Buffer`](crate::Buffer) as a pointer.
pub trait Argument {
    /// The bytes that the kernel receives.
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// The grid, block and dynamic shared memory of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchShape {
    workitems: [u64; 3],
    block: [u32; 3],
    shared_bytes: usize,
}

impl LaunchShape {
    /// A `grid` of whole blocks, as in `kernel<<<grid, block>>>`.
    #[inline]
    pub fn blocks(grid: [u32; 3], block: [u32; 3]) -> Self {
        let workitems = [0, 1, 2].map(|axis| u64::from(grid[axis]) * u64::from(block[axis]));
        Self { workitems, block, shared_bytes: 0 }
    }

    /// A `grid` counted in work-items, whose last blocks may be partial. A block is cut down to the grid.
    pub fn workitems(grid: [u32; 3], block: [u32; 3]) -> Self {
        let block = [0, 1, 2].map(|axis| block[axis].min(grid[axis]));
        Self { workitems: grid.map(u64::from), block, shared_bytes: 0 }
    }

    /// Gives each block `bytes` of dynamic shared memory.
    pub fn with_shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }
}

impl Function {
    /// The device that the kernel is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Lays arguments out for the kernel, checking their number and sizes.
    pub fn pack(&self, arguments: &[&dyn Argument]) -> Result<Arguments> {
        let values: SmallVec<[_; 16]> = arguments.iter().map(|value| value.bytes()).collect();
        Ok(self.metadata().pack_values(&values)?)
    }

    /// One launch of the kernel, with arguments that were packed for it.
    #[inline]
    pub fn operation(&self, shape: LaunchShape, arguments: Arguments) -> Result<Operation> {
        let launch = Launch {
            geometry: self.geometry(shape)?,
            kernel: self.kernel.clone(),
            arguments,
            stack_bytes: self.device.stack_bytes(),
            printf_buffer: 0,
            multigrid_sync: 0,
        };
        let device = self.device.id();
        Ok(Operation::new(match self.formats.clone() {
            None => Work::Launch { device, launch },
            formats => Work::Served(ServedLaunch { device, launch, formats, grids: None }.into()),
        }))
    }

    fn geometry(&self, shape: LaunchShape) -> Result<Geometry, LaunchError> {
        let LaunchShape { workitems, block, shared_bytes } = shape;
        let (device, kernel) = (self.device.info(), self.metadata());
        if workitems.contains(&0) || block.contains(&0) {
            return Err(LaunchError::Empty);
        }
        let block_size = block.into_iter().fold(1, u32::saturating_mul);
        if block_size > device.max_workgroup_size {
            return Err(LaunchError::BlockTooLarge { block, limit: device.max_workgroup_size });
        }
        if workitems.iter().any(|&count| count > u32::MAX.into()) {
            return Err(LaunchError::GridTooLarge);
        }
        let needed = shared_bytes.saturating_add(kernel.lds_bytes as usize);
        if needed > device.max_lds_bytes as usize {
            return Err(LaunchError::SharedMemory { needed, limit: device.max_lds_bytes });
        }
        if kernel.private_bytes > device.max_private_bytes {
            let (needed, limit) = (kernel.private_bytes, device.max_private_bytes);
            return Err(LaunchError::PrivateMemory { needed, limit });
        }
        if block_size > kernel.max_workgroup_size {
            return Err(LaunchError::OverLaunchBound { block, limit: kernel.max_workgroup_size });
        }
        if let Some(required) = kernel.required_workgroup_size.filter(|&shape| shape != block) {
            return Err(LaunchError::WrongBlock { block, required });
        }
        let grid = workitems.map(|count| count as u32);
        if kernel.uniform_workgroups && (0..3).any(|axis| !grid[axis].is_multiple_of(block[axis])) {
            return Err(LaunchError::PartialBlock);
        }
        let workgroup = block.map(|count| count as u16);
        Ok(Geometry { grid, workgroup, dynamic_lds_bytes: shared_bytes as u32 })
    }
}

impl Deref for Function {
    type Target = KernelInfo;

    #[inline]
    fn deref(&self) -> &KernelInfo {
        self.kernel.info()
    }
}
