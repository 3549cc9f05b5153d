//! The simulation: all that the application knows of the runtime is in here.

use hip_api::offline::Source;
use hip_api::{
    Buffer, CaptureMode, Device, Event, ExecutableGraph, LaunchShape, Module, Result, Stream,
    StreamKind,
};

const BLOCK: [u32; 3] = [32, 8, 1];

/// A square of temperatures on a device.
pub struct Plate {
    stream: Stream,
    /// A step from the first buffer to the second, and one back.
    two_steps: ExecutableGraph,
    cells: [Buffer<f32>; 2],
}

impl Plate {
    /// `temperatures` has `side` rows of `side`, with zeroes around the rim.
    pub fn new(device: &Device, side: u32, temperatures: &[f32]) -> Result<Self> {
        assert_eq!(temperatures.len(), side as usize * side as usize);
        let source = Source::text("step.hip", include_str!("step.hip"));
        let step =
            Module::load(device, device.offline().compile(&source)?.code)?.function("step")?;
        let cells = [
            Buffer::from_slice(device, temperatures)?,
            Buffer::zeroed(device, temperatures.len())?,
        ];

        let stream = device.create_stream(StreamKind::NonBlocking)?;
        let shape =
            LaunchShape::blocks([side.div_ceil(BLOCK[0]), side.div_ceil(BLOCK[1]), 1], BLOCK);
        stream.begin_capture(CaptureMode::OneThread)?;
        for (now, next) in [(0, 1), (1, 0)] {
            // SAFETY: the kernel stays inside the square.
            unsafe { stream.launch(&step, shape, &[&cells[next], &cells[now], &side]) }?;
        }
        Ok(Self { two_steps: stream.end_capture()?.instantiate()?, stream, cells })
    }

    /// Takes twice as many steps as `rounds`, and gives the milliseconds that the device needed.
    pub fn advance(&mut self, rounds: u32) -> Result<f64> {
        let [start, end] = [(); 2].map(|()| Event::new(self.stream.device(), true));
        self.stream.record(&start)?;
        for _ in 0..rounds {
            // SAFETY: the graph touches only our own buffers, and dropping one waits for the device.
            unsafe { self.stream.launch_graph(&self.two_steps) }?;
        }
        self.stream.record(&end)?;
        end.synchronize()?;
        end.milliseconds_since(&start)
    }

    pub fn temperatures(&self) -> Result<Vec<f32>> {
        self.cells[0].to_vec(&self.stream)
    }
}

#[test]
fn agrees_with_the_host() -> Result {
    const SIDE: usize = 45;
    let inside = |i: &usize| [i % SIDE, i / SIDE].iter().all(|at| (1..SIDE - 1).contains(at));
    let mut cells: Vec<_> =
        (0..SIDE * SIDE).map(|i| if inside(&i) { (i % 7) as f32 } else { 0.0 }).collect();
    let runtime =
        hip_api::Runtime::new(hip_api::Settings { cache_dir: None, ..Default::default() })?;
    let mut plate = Plate::new(runtime.device(0)?, SIDE as u32, &cells)?;
    plate.advance(3)?;
    for _ in 0..6 {
        let now = cells.clone();
        for i in (0..now.len()).filter(inside) {
            cells[i] = (now[i - 1] + now[i + 1] + now[i - SIDE] + now[i + SIDE]) * 0.25;
        }
    }
    assert_eq!(plate.temperatures()?, cells);
    Ok(())
}
