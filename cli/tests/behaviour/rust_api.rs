//! The parts of the Rust API that need a compiled kernel, which is that of `module.hip`.

use std::path::Path;

use hip_api::{
    Argument, ArgumentsError, BackendKind, Buffer, DeviceError, Error, FaultKind, LaunchShape,
    Module, Runtime, Settings,
};
use libtest_mimic::Failed;

type Outcome = Result<(), Failed>;
type Test = fn(&Path) -> Outcome;

pub const TESTS: [(&str, Test); 2] = [
    ("arguments_are_checked_against_the_kernel", arguments_are_checked),
    ("a_fault_is_an_error_until_reset", a_fault_is_an_error),
];

fn runtime() -> Result<Runtime, Failed> {
    let backend = Some(BackendKind::PalCpu);
    Ok(Runtime::new(Settings { backend, cache_dir: None, ..Settings::default() })?)
}

fn arguments_are_checked(code: &Path) -> Outcome {
    let runtime = runtime()?;
    let device = runtime.device(0)?;
    let (module, stream) = (Module::load_file(device, code)?, device.null_stream());
    let (affine, out) = (module.function("affine")?, Buffer::<i32>::zeroed(device, 4)?);
    let shape = LaunchShape::blocks([2, 1, 1], [2, 1, 1]);
    // SAFETY: each of the four work-items writes its own element.
    let launch = |arguments: &[&dyn Argument]| unsafe { stream.launch(&affine, shape, arguments) };

    let too_few = ArgumentsError::Count { expected: 3, given: 2 };
    assert_eq!(launch(&[&3i8, &out]), Err(too_few.into()));
    let too_narrow = ArgumentsError::Size { index: 2, expected: 8, given: 4 };
    assert_eq!(launch(&[&3i8, &out, &5i32]), Err(too_narrow.into()));
    launch(&[&3i8, &out, &5i64])?;
    assert_eq!(out.to_vec(&stream)?, [105, 108, 111, 114]);
    Ok(())
}

fn a_fault_is_an_error(code: &Path) -> Outcome {
    let runtime = runtime()?;
    let device = runtime.device(0)?;
    let (module, stream) = (Module::load_file(device, code)?, device.null_stream());
    let shape = LaunchShape::blocks([1; 3], [1; 3]);
    // SAFETY: the kernel's only store is to address 0, which is caught.
    unsafe { stream.launch(&module.function("affine")?, shape, &[&1i8, &0u64, &0i64]) }?;

    let fault = stream.synchronize();
    assert!(matches!(
        fault,
        Err(Error::Device(DeviceError::Fault { kind: FaultKind::BadAddress, .. }))
    ));
    assert_eq!(Buffer::<u8>::zeroed(device, 1).map(drop), fault);
    // SAFETY: the device has no buffers.
    unsafe { device.reset() };
    assert_eq!(Buffer::<u8>::zeroed(device, 1)?.to_vec(&stream)?, [0]);
    Ok(())
}
