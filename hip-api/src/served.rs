//! Launches that need memory of their own while they run: cooperative ones, and those with buffered `printf`.

use std::sync::Arc;

use amd_common::device::Launch;
use amd_common::hostcall::{Console, PrintfFormats, Stdio};

use crate::block::Block;
use crate::device::DeviceId;
use crate::operation::Work;
use crate::{AllocationKind, Device, Error, LaunchError, MemoryKind, Operation, Result, Stream};

/// How much one launch can leave for buffered `printf`. It is AMD's size, so a call fails here if it would there.
const PRINTF_BUFFER_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct ServedLaunch {
    pub device: DeviceId,
    pub launch: Launch,
    pub formats: Option<Arc<PrintfFormats>>,
    pub grids: Option<Grids>,
}

/// A cooperative launch's place among those that can wait for each other.
#[derive(Clone)]
pub(crate) struct Grids {
    index: u32,
    count: u32,
    workitems_before: u64,
    workitems: u64,
    barrier: Option<Arc<Block>>,
}

impl ServedLaunch {
    pub fn is_cooperative(&self) -> bool {
        self.grids.is_some()
    }

    fn workitems(&self) -> u64 {
        self.launch.geometry.grid.into_iter().map(u64::from).product()
    }

    /// # Safety
    /// As for [`Stream::submit`].
    pub unsafe fn submit(self, stream: &Stream) -> Result {
        let Self { device: owner, mut launch, formats, grids } = self;
        let device = stream.device();
        let state = grids
            .as_ref()
            .map(|grids| Block::holding(device, &grids.words(&launch)))
            .transpose()?;
        let buffer =
            |_| Block::new(device, MemoryKind::Host, PRINTF_BUFFER_BYTES, AllocationKind::Internal);
        let mut buffer = formats.as_ref().map(buffer).transpose()?;
        launch.multigrid_sync = state.as_ref().map_or(0, |state| state.device_address);
        if let Some(buffer) = &mut buffer {
            // SAFETY: it is pinned, and new.
            PrintfFormats::prepare(unsafe { buffer.bytes() });
            launch.printf_buffer = buffer.device_address;
        }
        let kernel = launch.kernel.clone();
        // SAFETY: the caller's promise. Like AMD's runtime, this waits for a kernel with a buffer, so few are in use.
        let outcome = unsafe {
            stream.submit(Operation::new(Work::Launch { device: owner, launch }), buffer.is_some())
        };
        let Some((mut buffer, formats)) = buffer.zip(formats) else {
            return outcome.and_then(|()| stream.keep_until_now((state, grids)));
        };
        let mut console = Stdio::default();
        // SAFETY: the kernel has ended.
        let room = formats.print(unsafe { buffer.bytes() }, &mut console);
        console.flush();
        if room.is_none_or(|room| room < 256) {
            let name = &kernel.info().metadata().name;
            crate::notify(format_args!(
                "the kernel {name} filled or overwrote its printf buffer, so output may be missing"
            ));
        }
        outcome
    }
}

impl Grids {
    /// What the kernel's [hidden argument](amd_common::kernel::HiddenKind::MultigridSync) points at.
    fn words(&self, launch: &Launch) -> [u32; 12] {
        let workgroups: u32 = launch.geometry.workgroups().into_iter().product();
        let barrier = self.barrier.as_ref().map_or(0, |barrier| barrier.device_address);
        let place = u64::from(self.count) << 32 | u64::from(self.index);
        bytemuck::cast([
            barrier,
            place,
            self.workitems_before,
            self.workitems,
            0,
            workgroups.into(),
        ])
    }
}

impl Operation {
    /// Makes a launch one whose blocks can wait for each other, or an ordinary one again. A cooperative launch can have
    /// no more blocks than its device keeps in progress together.
    pub fn cooperative(mut self, is_cooperative: bool) -> Result<Self> {
        let mut served = match self.work {
            Work::Launch { .. } if !is_cooperative => return Ok(self),
            Work::Launch { device, launch } => {
                ServedLaunch { device, launch, formats: None, grids: None }.into()
            }
            Work::Served(served) => served,
            _ => return Err(LaunchError::NotALaunch.into()),
        };
        let (kernel, geometry) = (served.launch.kernel.info(), served.launch.geometry);
        let block = geometry.workgroup.into_iter().map(u32::from).product();
        let limit = kernel.blocks_per_compute_unit(block, geometry.dynamic_lds_bytes as usize)
            * kernel.device_info().compute_units;
        if is_cooperative && !kernel.device_info().cooperative_launch {
            return Err(Error::unsupported("this device has no cooperative launches"));
        }
        if is_cooperative && geometry.workgroups().into_iter().fold(1, u32::saturating_mul) > limit
        {
            return Err(LaunchError::TooManyToCooperate { limit }.into());
        }
        served.grids = is_cooperative.then(|| Grids {
            index: 0,
            count: 1,
            workitems_before: 0,
            workitems: served.workitems(),
            barrier: None,
        });
        self.work = Work::Served(served);
        Ok(self)
    }

    /// Makes [cooperative](Self::cooperative) launches, one for each of several devices, able to wait for each other too.
    /// Run each of them once. `device` is any of the runtime's.
    pub fn cooperate_across(launches: &mut [Self], device: &Device) -> Result {
        let served = launches.iter_mut().map(|launch| match &mut launch.work {
            Work::Served(served) if served.is_cooperative() => Ok(served),
            _ => Err(LaunchError::NotALaunch),
        });
        let served = served.collect::<Result<Vec<_>, _>>()?;
        let (count, workitems) =
            (served.len() as u32, served.iter().map(|launch| launch.workitems()).sum());
        let (barrier, mut workitems_before) = (Some(Arc::new(Block::holding(device, &[0; 2])?)), 0);
        for (index, launch) in (0..).zip(served) {
            launch.grids =
                Some(Grids { index, count, workitems_before, workitems, barrier: barrier.clone() });
            workitems_before += launch.workitems();
        }
        Ok(())
    }
}
