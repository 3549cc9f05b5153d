//! Which target hiprtc compiles for.

use std::ffi::{CStr, OsString, c_int};
use std::mem::ManuallyDrop;

use hip_api::TargetId;
use hip_api::offline::CompileError;
use libloading::Library;

use crate::properties::{LAYOUT_BYTES, R0000, R0000_TARGET_OFFSET};
use crate::shim::Call;

const TARGET_OPTIONS: [&str; 5] =
    ["--offload-arch=", "--gpu-architecture=", "--amdgpu-target=", "--cuda-gpu-arch=", "-mcpu="];

/// Takes the options that name a target out of `options`, and gives that target.
pub(super) fn take_from(options: &mut Vec<OsString>) -> Result<Option<TargetId>, CompileError> {
    let mut names = String::new();
    options.retain(|option| {
        let option = option.to_string_lossy();
        let name = TARGET_OPTIONS.iter().find_map(|prefix| option.strip_prefix(prefix));
        names.extend(name.filter(|&name| name != "native").map(|name| format!("{name},")));
        name.is_none()
    });
    match &*TargetId::parse_list(&names)
        .map_err(|error| CompileError::Invalid(error.to_string()))?
    {
        [first, rest @ ..] if rest.iter().any(|other| other != first) => {
            Err(CompileError::Invalid(
                "hiprtc compiles for one target at a time, but several are given".into(),
            ))
        }
        targets => Ok(targets.first().copied()),
    }
}

/// The target of the calling thread's device, or else the one that the settings name.
pub(super) fn current(call: Call) -> Result<TargetId, CompileError> {
    let arch = super::settings()?.arch;
    ask_runtime(call.major).or(arch).ok_or_else(|| {
        CompileError::Invalid(
            "there is no device to compile for; name a target, as in --offload-arch=gfx90a".into(),
        )
    })
}

/// Asks the `libamdhip64` that the program uses, which may be this very library.
fn ask_runtime(major: u8) -> Option<TargetId> {
    // The first layout of the properties keeps the plain name in every version.
    let mut properties = [0u64; LAYOUT_BYTES[R0000] / size_of::<u64>()];
    // SAFETY: these are HIP's signatures, the buffer has the struct's size, and the library stays loaded.
    unsafe {
        let runtime = ManuallyDrop::new(Library::new(format!("libamdhip64.so.{major}")).ok()?);
        let get_device =
            runtime.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(b"hipGetDevice\0").ok()?;
        let get_properties = runtime
            .get::<unsafe extern "C" fn(*mut u64, c_int) -> c_int>(b"hipGetDeviceProperties\0")
            .ok()?;
        let mut device = 0;
        if get_device(&mut device) != 0 || get_properties(properties.as_mut_ptr(), device) != 0 {
            return None;
        }
    }
    let bytes = properties.map(u64::to_ne_bytes);
    CStr::from_bytes_until_nul(&bytes.as_flattened()[R0000_TARGET_OFFSET..])
        .ok()?
        .to_str()
        .ok()?
        .parse()
        .ok()
}
