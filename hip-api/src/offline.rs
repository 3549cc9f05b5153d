//! Compiling with no GPU: the null backend, which has a device for every AMD target.
//!
//! Any [`Device`](crate::Device) compiles through the null device of its target:
//!
//! ```
//! use hip_api::offline::Source;
//! use hip_api::{Buffer, LaunchShape, Module, Runtime, Settings};
//!
//! let runtime = Runtime::new(Settings::default())?;
//! let device = runtime.device(0)?;
//! let text = r#"extern "C" __global__ void square(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }"#;
//! let module = Module::load(device, device.offline().compile(&Source::text("square.hip", text))?.code)?;
//!
//! let (out, stream) = (Buffer::<i32>::zeroed(device, 4)?, device.null_stream());
//! // SAFETY: each of the four work-items writes its own element.
//! unsafe { stream.launch(&module.function("square")?, LaunchShape::blocks([1; 3], [4, 1, 1]), &[&out]) }?;
//! assert_eq!(out.to_vec(&stream)?, [0, 1, 4, 9]);
//! # Ok::<(), hip_api::Error>(())
//! ```
//!
//! A null device has no buffers:
//!
//! ```compile_fail,E0308
//! fn allocate(device: &hip_api::offline::NullDevice) {
//!     let _ = hip_api::Buffer::<i32>::zeroed(device, 4);
//! }
//! ```
//!
//! It has no streams to copy or launch on:
//!
//! ```compile_fail,E0599
//! fn stream(device: &hip_api::offline::NullDevice) {
//!     let _ = device.null_stream();
//! }
//! ```
//!
//! And its kernels cannot be launched on another device's:
//!
//! ```compile_fail,E0308
//! use hip_api::{LaunchShape, Stream, offline::NullModule};
//! fn launch(module: &NullModule, stream: &Stream, shape: LaunchShape) {
//!     let kernel = module.kernel("square").unwrap().unwrap();
//!     let _ = unsafe { stream.launch(&kernel, shape, &[]) };
//! }
//! ```

pub use backend_null::*;

use crate::Settings;

impl Settings {
    /// The part of the settings that compiling uses.
    pub fn offline_config(&self) -> Config {
        Config { comgr: self.comgr.clone(), cache_dir: self.cache_dir.clone(), ..Config::default() }
    }

    /// The devices that a program sees under the null backend, given the targets of each of its fat
    /// binaries. Unless the settings name a target, that is the whole ISA table, with the program's own first.
    pub fn null_devices(&self, carried: &[Vec<TargetId>]) -> Vec<NullDevice> {
        let backend = NullBackend::new(self.offline_config());
        if let Some(target) = self.arch {
            return vec![backend.device(target); self.devices];
        }
        let mut devices: Vec<_> = backend.devices().collect();
        let place = |device: &NullDevice| {
            carried.iter().flatten().position(|&target| target == device.info().target)
        };
        devices.sort_by_cached_key(|device| place(device).unwrap_or(usize::MAX));
        devices
    }
}
