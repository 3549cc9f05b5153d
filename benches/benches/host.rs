//! What the runtime's own calls cost, through the C ABI and through the Rust API.

use std::env;
use std::os::unix::process::CommandExt;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhip_benches::runtime::Runtime as _;
use anyhip_benches::runtime::hip::{self, Dim3, Handle, Hip};
use anyhip_benches::toolchain::{self, Artifact, TARGETS};
use anyhow::Result;
use criterion::{BenchmarkId, Criterion, Throughput};
use hip_api::{
    Buffer, Event, Function, LaunchShape, MemoryKind, Module, Runtime, Settings, Stream,
};

const SOURCE: &str = "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void empty(int) {}\n";
const SIZES: [(&str, usize); 3] = [("64B", 64), ("64KiB", 64 << 10), ("64MiB", 64 << 20)];
/// Set once this program has restarted itself under `anyhip run`.
const UNDER_ANYHIP: &str = "HOST_BENCH_UNDER_ANYHIP";

/// The calls that are timed, all on the default stream.
trait Api {
    type Buffer;

    /// Queues one thread of the empty kernel.
    fn launch(&self) -> Result<()>;
    fn wait(&self) -> Result<()>;
    fn record_and_wait(&self) -> Result<()>;
    fn malloc_and_free(&self, bytes: usize) -> Result<()>;
    fn buffer(&self, bytes: usize) -> Result<Self::Buffer>;
    fn copy_in(&self, buffer: &mut Self::Buffer, bytes: &[u8]) -> Result<()>;
    fn copy_out(&self, buffer: &Self::Buffer, bytes: &mut [u8]) -> Result<()>;
}

struct CAbi {
    hip: &'static Hip,
    kernel: Handle,
    event: Handle,
}

impl CAbi {
    fn open() -> Result<Self> {
        // SAFETY: hipcc built the library from `SOURCE`.
        let hip = unsafe { Hip::open(&toolchain::hipcc(SOURCE, Artifact::Library)?) }?;
        let mut event = null_mut();
        // SAFETY: `event` is writable.
        unsafe { hip.event_create(&raw mut event) }?;
        Ok(Self { hip, kernel: hip.kernel("empty")?, event })
    }
}

impl Api for CAbi {
    type Buffer = hip::Buffer;

    fn launch(&self) -> Result<()> {
        let (one, mut value) = (Dim3([1; 3]), 0i32);
        let mut arguments = [(&raw mut value).cast()];
        // SAFETY: the kernel takes one `int` and touches no memory.
        unsafe { self.hip.launch(self.kernel, one, one, arguments.as_mut_ptr(), 0, null_mut()) }
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: null is the default stream.
        unsafe { self.hip.synchronize(null_mut()) }
    }

    fn record_and_wait(&self) -> Result<()> {
        // SAFETY: the event is never destroyed.
        unsafe {
            self.hip.event_record(self.event, null_mut())?;
            self.hip.event_synchronize(self.event)
        }
    }

    fn malloc_and_free(&self, bytes: usize) -> Result<()> {
        self.buffer(bytes).map(drop)
    }

    fn buffer(&self, bytes: usize) -> Result<hip::Buffer> {
        self.hip.allocate(bytes)
    }

    fn copy_in(&self, buffer: &mut hip::Buffer, bytes: &[u8]) -> Result<()> {
        self.hip.write(buffer, bytes)
    }

    fn copy_out(&self, buffer: &hip::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.hip.read(buffer, bytes)
    }
}

struct RustApi {
    runtime: Runtime,
    stream: Stream,
    kernel: Function,
    event: Event,
}

impl RustApi {
    fn open() -> Result<Self> {
        let runtime = Runtime::new(Settings::default().with_environment()?)?;
        let device = runtime.device(0)?;
        let module = Module::load_file(device, toolchain::hipcc(SOURCE, Artifact::Module)?)?;
        let (stream, event) = (device.null_stream(), Event::new(device, true));
        Ok(Self { kernel: module.function("empty")?, runtime, stream, event })
    }
}

impl Api for RustApi {
    type Buffer = Buffer<u8>;

    fn launch(&self) -> Result<()> {
        // SAFETY: the kernel touches no memory.
        Ok(unsafe {
            self.stream.launch(&self.kernel, LaunchShape::blocks([1; 3], [1; 3]), &[&0i32])
        }?)
    }

    fn wait(&self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }

    fn record_and_wait(&self) -> Result<()> {
        self.stream.record(&self.event)?;
        Ok(self.event.synchronize()?)
    }

    fn malloc_and_free(&self, bytes: usize) -> Result<()> {
        // Making a `Buffer` would also fill it.
        let allocation = self.stream.device().allocate(MemoryKind::Device, bytes, 0)?;
        // SAFETY: nothing else has the address.
        Ok(unsafe { self.runtime.free(allocation.start) }?)
    }

    fn buffer(&self, bytes: usize) -> Result<Buffer<u8>> {
        Ok(Buffer::zeroed(self.stream.device(), bytes)?)
    }

    fn copy_in(&self, buffer: &mut Buffer<u8>, bytes: &[u8]) -> Result<()> {
        Ok(buffer.write(bytes, &self.stream)?)
    }

    fn copy_out(&self, buffer: &Buffer<u8>, bytes: &mut [u8]) -> Result<()> {
        Ok(buffer.read(bytes, &self.stream)?)
    }
}

fn measure(criterion: &mut Criterion, name: &str, api: &impl Api) -> Result<()> {
    let mut group = criterion.benchmark_group(name);
    group.bench_function("launch-queued", |bencher| {
        bencher.iter_custom(|launches| {
            let start = Instant::now();
            (0..launches).try_for_each(|_| api.launch()).and_then(|()| api.wait()).unwrap();
            start.elapsed()
        })
    });
    group.bench_function("launch-and-wait", |bencher| {
        bencher.iter(|| api.launch().and_then(|()| api.wait()).unwrap())
    });
    group.bench_function("event", |bencher| bencher.iter(|| api.record_and_wait().unwrap()));
    for (size, bytes) in SIZES {
        let id = BenchmarkId::new("malloc-free", size);
        group.bench_function(id, |bencher| bencher.iter(|| api.malloc_and_free(bytes).unwrap()));
    }
    for (size, bytes) in SIZES {
        let (mut host, mut device) = (vec![1; bytes], api.buffer(bytes)?);
        // Pages that were never written would all read from the kernel's one zero page.
        api.copy_in(&mut device, &host)?;
        group.throughput(Throughput::Bytes(bytes as u64));
        let (copy_in, copy_out) =
            (BenchmarkId::new("copy-in", size), BenchmarkId::new("copy-out", size));
        group.bench_function(copy_in, |bencher| {
            bencher.iter(|| api.copy_in(&mut device, &host).unwrap())
        });
        group.bench_function(copy_out, |bencher| {
            bencher.iter(|| api.copy_out(&device, &mut host).unwrap())
        });
    }
    group.finish();
    Ok(())
}

fn main() -> Result<()> {
    if env::var_os(UNDER_ANYHIP).is_none() {
        let mut command = toolchain::anyhip_run("pal-cpu", TARGETS[0])?;
        command.arg(env::current_exe()?).args(env::args_os().skip(1)).env(UNDER_ANYHIP, "1");
        return Err(command.exec().into());
    }
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    measure(&mut criterion, "c-abi", &CAbi::open()?)?;
    measure(&mut criterion, "rust", &RustApi::open()?)?;
    criterion.final_summary();
    Ok(())
}
