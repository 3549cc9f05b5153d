//! Runs the kernel of `hello.hip` from Rust.
//!
//! ```sh
//! hipcc --genco --offload-arch=gfx1030 examples/hello.hip -o hello.co
//! cargo run --release --example saxpy -- hello.co
//! ```

use std::error::Error;

use hip_api::{Buffer, LaunchShape, Module, Runtime, Settings};

const COUNT: u32 = 1000;
const BLOCK: u32 = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: saxpy CODE_OBJECT")?;
    let runtime = Runtime::new(Settings::default().with_environment()?)?;
    let device = runtime.device(0)?;
    let stream = device.null_stream();
    let module = Module::load_file(device, path)?;

    let values: Vec<_> = (0..COUNT).map(|i| i as f32).collect();
    let x = Buffer::from_slice(device, &values)?;
    let y = Buffer::from_slice(device, &vec![1.0f32; values.len()])?;
    let shape = LaunchShape::blocks([COUNT.div_ceil(BLOCK), 1, 1], [BLOCK, 1, 1]);
    // SAFETY: the kernel touches only the first `COUNT` elements of the two buffers.
    unsafe { stream.launch(&module.function("saxpy")?, shape, &[&COUNT, &2.0f32, &x, &y]) }?;

    let results = y.to_vec(&stream)?;
    let right = values.iter().zip(results).filter(|&(x, y)| y == 2.0 * x + 1.0).count();
    println!("{right} of {COUNT} results are right on {}", device.info().name);
    Ok(())
}
