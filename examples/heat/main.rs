//! A small application with anyhip as its core: it draws heat spreading through a plate, on whichever device there is.
//!
//! ```sh
//! cargo run --release --example heat
//! ```

mod plate;

use std::error::Error;

use hip_api::{Runtime, Settings};

use crate::plate::Plate;

const SIDE: usize = 256;
const ROUNDS_PER_PICTURE: u32 = 250;
const SHADES: &[u8] = b" .:-=+*#%@";

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = Runtime::new(Settings::default().with_environment()?)?;
    let device = runtime.device(0)?;
    let ring = (0..SIDE * SIDE).map(|i| {
        let [x, y] = [i % SIDE, i / SIDE].map(|at| at as f32 / SIDE as f32 - 0.5);
        f32::from((0.15..0.3).contains(&x.hypot(y)))
    });
    let mut plate = Plate::new(device, SIDE as u32, &ring.collect::<Vec<_>>())?;
    for _ in 0..3 {
        let milliseconds = plate.advance(ROUNDS_PER_PICTURE)?;
        draw(&plate.temperatures()?);
        println!(
            "{} steps took {milliseconds:.1} ms on {}",
            2 * ROUNDS_PER_PICTURE,
            device.info().name
        );
    }
    Ok(())
}

fn draw(temperatures: &[f32]) {
    let shade = |heat: &f32| SHADES[(heat * (SHADES.len() - 1) as f32).round() as usize] as char;
    for row in temperatures.chunks(SIDE).step_by(16) {
        println!("{}", row.iter().step_by(8).map(shade).collect::<String>());
    }
}
