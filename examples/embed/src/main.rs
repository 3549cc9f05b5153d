//! Runs the kernel that `build.rs` compiled. The program needs no compiler.

use hip_api::{Buffer, FatBinary, LaunchShape, Module, Result, Runtime, Settings};

static CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/softplus.hipfb"));

fn softplus(values: &[f32]) -> Result<Vec<f32>> {
    let binary = FatBinary::parse(CODE)?;
    let runtime = Runtime::for_targets(
        Settings::default().with_environment()?,
        &[binary.targets().collect()],
    )?;
    let device = runtime.device(0)?;
    let (module, stream) = (Module::load_in_place(device, &binary, &[])?, device.null_stream());

    let (buffer, count) = (Buffer::from_slice(device, values)?, values.len() as u32);
    let shape = LaunchShape::blocks([count.div_ceil(256), 1, 1], [256, 1, 1]);
    // SAFETY: the kernel stays within `count` elements.
    unsafe { stream.launch(&module.function("softplus")?, shape, &[&buffer, &count]) }?;
    buffer.to_vec(&stream)
}

fn main() -> Result {
    println!("{:?}", softplus(&[-2.0, 0.0, 2.0])?);
    Ok(())
}

#[test]
fn agrees_with_the_host() {
    let values: Vec<_> = (-500..500).map(|i| i as f32 / 50.0).collect();
    for (result, value) in softplus(&values).unwrap().into_iter().zip(values) {
        assert!((result / value.exp().ln_1p() - 1.0).abs() < 1e-5, "{value}");
    }
}
