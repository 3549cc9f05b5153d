//! Runs the steps of a command buffer on the platform.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use amd_common::device::{
    Command, DeviceError, Extent, FaultKind, Kernel, Launch, Region, Residence,
};
use amd_common::kernel::DeviceServices;

use crate::device::DeviceState;
use crate::platform::{Dispatch, Needs, Pending, Platform};
use crate::program::PalKernel;

pub(super) type CommandBuffer = VecDeque<Step>;

/// Gives back the memory of a past burst of commands.
pub(super) fn trim(buffer: &mut CommandBuffer) {
    buffer.shrink_to(4096);
}

pub(super) enum Step {
    Command(Command),
    Timestamp(Arc<OnceLock<u64>>),
    /// Somebody may wait for the steps before this, so later ones must not keep them from being retired.
    Checkpoint,
}

impl Step {
    /// A callback must not find itself on a thread of the program's, among its locks and its
    /// thread-local state.
    pub fn needs_queue_thread(&self) -> bool {
        matches!(self, Self::Command(Command::Callback(_)))
    }

    /// Whether it is work for the platform, which keeps such work in order by itself.
    pub fn is_work(&self) -> bool {
        use Command::*;
        matches!(self, Self::Command(Launch(_) | Copy { .. } | Upload { .. } | Fill { .. }))
    }
}

/// The right to run a queue's commands, with what that needs.
#[derive(Default)]
pub(super) struct Executor {
    pub running: CommandBuffer,
    kernarg: Vec<u8>,
    pending: Pending,
    /// The kernels of that work, which keep their code objects loaded.
    launched: Vec<Arc<dyn Kernel>>,
}

impl Executor {
    /// Runs one step. Any failure, a panic included, becomes the device's fault: the queue must
    /// move on, or its waiters would never return.
    pub fn run(&mut self, step: Step, device: &DeviceState) {
        match panic::catch_unwind(AssertUnwindSafe(|| self.try_run(step, device))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => device.fail(error),
            Err(_) => device.fail(DeviceError::System("a queued command panicked".into())),
        }
    }

    /// Waits until the steps that have run are done.
    pub fn settle(&mut self, device: &DeviceState) {
        if let Err(error) = self.pending.finish() {
            device.fail(error);
        }
        self.launched.clear();
    }

    fn try_run(&mut self, step: Step, device: &DeviceState) -> Result<(), DeviceError> {
        let command = match step {
            Step::Command(command) => command,
            Step::Timestamp(time) => {
                time.get_or_init(|| device.now());
                return Ok(());
            }
            Step::Checkpoint => return Ok(()),
        };
        let (platform, pending) = (&*device.platform, &mut self.pending);
        match command {
            Command::Callback(callback) => callback(device.status()),
            _ if device.status().is_err() => {}
            // Another device's fault is not this one's, and its fence is reached regardless.
            Command::Wait(fence) => drop(fence.wait()),
            Command::Launch(launch) => {
                self.launch(&launch, device)?;
                self.launched.extend(platform.is_remote().then_some(launch.kernel));
            }
            Command::Copy { to, from, extent } => {
                // SAFETY: whoever submitted the command vouched for its memory.
                unsafe { platform.copy(pending, to, from, extent) }?
            }
            Command::Fill { to, pattern, extent } => {
                // SAFETY: as above.
                unsafe { platform.fill(pending, to, pattern, extent) }?
            }
            Command::Upload { to, data } => {
                let address = data.as_ptr().expose_provenance() as u64;
                let from = Region::linear(address, Residence::Pageable);
                // SAFETY: as above, and the source is ours.
                unsafe { platform.copy(pending, to, from, Extent::linear(data.len())) }?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, launch: &Launch, device: &DeviceState) -> Result<(), DeviceError> {
        let kernel = launch.kernel_as::<PalKernel>()?;
        let mut services = DeviceServices::default();
        if kernel.uses_heap {
            services.heap = device.listener.heap()?;
        }
        let mut session = None;
        if kernel.hostcall_argument.is_some() {
            let shards =
                kernel.with_executable(device, |it| Ok(device.platform.hostcall_shards(it)))?;
            session = Some(device.listener.open(&mut services, &kernel.called_host, shards)?);
        }

        let geometry = &launch.geometry;
        self.kernarg.resize(kernel.info.metadata().kernarg_size as usize, 0);
        launch.write_kernarg(&mut self.kernarg, services);
        let (lds_bytes, private_bytes) = launch.segment_sizes(&kernel.descriptor);
        let dispatch = Dispatch {
            grid: geometry.grid,
            workgroup: geometry.workgroup,
            lds_bytes,
            private_bytes,
            kernarg: &self.kernarg,
        };
        let needs = Needs {
            is_cooperative: launch.multigrid_sync != 0,
            hostcall_argument: kernel.hostcall_argument,
        };
        // SAFETY: whoever submitted the launch vouched for the kernel, which keeps its image.
        kernel.with_executable(device, |executable| unsafe {
            device.platform.dispatch(&mut self.pending, executable, &dispatch, needs)
        })?;

        let Some(session) = session else { return Ok(()) };
        self.pending.finish()?;
        session.complete().map_err(|error| DeviceError::Fault {
            kind: FaultKind::Other,
            message: format!("the kernel {} {error}", kernel.info.metadata().name).into(),
        })
    }
}
