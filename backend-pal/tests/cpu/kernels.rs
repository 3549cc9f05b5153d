//! Kernels that hipcc built: variables, registered memory, hostcalls and faults.

use std::io::Write;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{env, fs, process, thread};

use amd_common::code_object::{CodeObject, FatBinary};
use amd_common::device::{
    Command, Device, DeviceError, Extent, FaultKind, Launch, MemoryKind, OnlineDevice, Program,
    Queue, Region, Residence,
};
use amd_common::kernel::Geometry;
use backend_pal::PalDevice;

use crate::{address, backend, submit, toolchain, words};

/// Names the bundle in a child process, which should not spend its time compiling it again.
const BUNDLE_VARIABLE: &str = "PAL_TEST_BUNDLE";

static BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| match env::var_os(BUNDLE_VARIABLE) {
    Some(path) => fs::read(path).unwrap(),
    None => toolchain::hipcc(
        include_str!("kernels.hip"),
        &["--genco", "-O2", "--offload-arch=gfx90a", "--offload-arch=gfx1030"],
    ),
});

struct Rig {
    device: PalDevice,
    program: Arc<dyn Program>,
    queue: Box<dyn Queue>,
}

impl Rig {
    fn new(target: &str, threads: usize) -> Self {
        let device = backend(threads).device(target.parse().unwrap()).unwrap();
        let code =
            FatBinary::parse(&BUNDLE[..]).unwrap().select(device.accepted_targets()).unwrap();
        let (program, queue) = (device.load(code.into()).unwrap(), device.create_queue().unwrap());
        Self { device, program, queue }
    }

    /// Every test kernel takes a pointer and a number.
    fn launch(&self, name: &str, workitems: u32, pointer: u64, number: u32) -> Command {
        let kernel = self.program.kernel(name).unwrap().unwrap();
        let values = [&pointer.to_le_bytes()[..], &number.to_le_bytes()];
        let arguments = kernel.info().metadata().pack_values(&values).unwrap();
        let workgroup = [workitems.min(128) as u16, 1, 1];
        let geometry = Geometry { grid: [workitems, 1, 1], workgroup, dynamic_lds_bytes: 0 };
        Command::Launch(Launch {
            kernel,
            geometry,
            arguments,
            stack_bytes: 1024,
            printf_buffer: 0,
            multigrid_sync: 0,
        })
    }

    fn run(
        &self,
        name: &str,
        workitems: u32,
        pointer: u64,
        number: u32,
    ) -> Result<(), DeviceError> {
        submit(&*self.queue, self.launch(name, workitems, pointer, number))?;
        self.queue.finish()
    }

    fn read_variable(&self, name: &str) -> u32 {
        let (place, out) = (self.program.variable(name).unwrap().unwrap(), words(&self.device, 1));
        let from = Region::linear(place.start, Residence::Device);
        let to = Region::linear(address(out), Residence::Shared);
        submit(&*self.queue, Command::Copy { to, from, extent: Extent::linear(4) }).unwrap();
        self.queue.finish().unwrap();
        out[0].load(SeqCst)
    }
}

fn rigs() -> [Rig; 2] {
    ["gfx90a", "gfx1030"].map(|target| Rig::new(target, 0))
}

fn fault_kind(outcome: Result<(), DeviceError>) -> FaultKind {
    match outcome {
        Err(DeviceError::Fault { kind, .. }) => kind,
        other => panic!("expected a fault, got {other:?}"),
    }
}

/// Whether this is a process in which the named test runs alone. If not, starts one.
fn in_own_process(test: &str, check: impl FnOnce(&str)) -> bool {
    if env::var_os(BUNDLE_VARIABLE).is_some() {
        return true;
    }
    let mut bundle = tempfile::NamedTempFile::new().unwrap();
    bundle.write_all(&BUNDLE).unwrap();
    let mut child = process::Command::new(env::current_exe().unwrap());
    let output =
        child.args([test, "--nocapture"]).env(BUNDLE_VARIABLE, bundle.path()).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(stdout.contains("1 passed"), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    check(&stdout);
    false
}

#[test]
fn kernels_run_and_each_load_has_its_own_variables() {
    for mut rig in rigs() {
        let out = words(&rig.device, 1024);
        submit(&*rig.queue, rig.launch("add_ids", 1024, address(out), 1)).unwrap();
        rig.run("add_ids", 1024, address(out), 2).unwrap();
        assert!(out.iter().zip(0..).all(|(word, id)| word.load(SeqCst) == 3 * id));
        assert_eq!(rig.read_variable("total"), 100 + 2048);

        rig.program = rig.device.load(rig.program.code().clone()).unwrap();
        assert_eq!(rig.read_variable("total"), 100);
        assert!(rig.program.kernel("absent").unwrap().is_none());
    }
}

#[test]
fn a_spinning_kernel_does_not_stop_another_queue_even_with_one_thread() {
    let rig = Rig::new("gfx1030", 1);
    let (flag, other) = (address(words(&rig.device, 1)), rig.device.create_queue().unwrap());
    for value in 1..10 {
        submit(&*rig.queue, rig.launch("await_value", 1, flag, value)).unwrap();
        submit(&*other, rig.launch("store", 1, flag, value)).unwrap();
        assert_eq!(rig.queue.finish(), Ok(()));
    }
}

#[test]
fn host_memory_is_reachable_only_while_registered() {
    let (rig, host) = (Rig::new("gfx90a", 0), [AtomicU32::new(0)]);
    let range = address(&host)..address(&host) + 4;
    // SAFETY: the word outlives its registration.
    let pointer = unsafe { rig.device.register_host(range.clone()) }.unwrap();
    rig.run("store", 1, pointer, 7).unwrap();
    rig.device.unregister_host(range);
    assert_eq!(fault_kind(rig.run("store", 1, pointer, 8)), FaultKind::BadAddress);
    assert_eq!(host[0].load(SeqCst), 7);
}

#[test]
fn a_fault_skips_later_work_and_stays_until_reset() {
    let rig = Rig::new("gfx1030", 0);
    let (flag, (sender, receiver)) = (words(&rig.device, 2), mpsc::channel());
    let past_the_end = rig.device.allocate(MemoryKind::Device, 8 << 20).unwrap() + (9 << 20);
    for command in [
        rig.launch("await_value", 1, address(flag), 1),
        rig.launch("store", 1, past_the_end, 1),
        rig.launch("store", 1, address(&flag[1..]), 1),
        Command::Callback(Box::new(move |status| sender.send(status).unwrap())),
    ] {
        submit(&*rig.queue, command).unwrap();
    }
    flag[0].store(1, SeqCst);
    let outcome = rig.queue.finish();
    assert_eq!(fault_kind(outcome.clone()), FaultKind::BadAddress);
    assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains("store")));
    assert_eq!([receiver.recv().unwrap(), rig.device.status()], [outcome.clone(), outcome.clone()]);
    assert_eq!(rig.run("store", 1, address(&flag[1..]), 2), outcome);
    assert_eq!(flag[1].load(SeqCst), 0);

    rig.device.reset();
    rig.run("store", 1, address(&flag[1..]), 3).unwrap();
    assert_eq!(flag[1].load(SeqCst), 3);
}

#[test]
fn an_unknown_instruction_fails_the_launch_call_and_nothing_else() {
    let mut rig = Rig::new("gfx90a", 0);
    let code = rig.program.code();
    let (offset, descriptor) = code.descriptor(&code.kernel("store").unwrap().unwrap()).unwrap();
    let mut image = vec![0; code.image_size()];
    code.load_into(&mut image, 0).unwrap();
    let body = &image[(offset as i64 + descriptor.entry_offset()) as usize..][..256];
    let mut elf = code.bytes().to_vec();
    let entry = elf.windows(body.len()).position(|bytes| bytes == body).unwrap();
    elf[entry..entry + 4].fill(0xff);
    rig.program = rig.device.load(CodeObject::parse(elf).unwrap().into()).unwrap();

    let out = address(words(&rig.device, 1));
    let refusal = submit(&*rig.queue, rig.launch("store", 1, out, 1));
    assert!(matches!(refusal, Err(DeviceError::Unsupported(text)) if text.contains("store")));
    assert_eq!(rig.run("add_ids", 1, out, 1), Ok(()));
}

#[test]
fn every_lane_of_many_waves_gets_its_hostcall_answered() {
    for rig in rigs() {
        let out = words(&rig.device, 4096);
        out.iter().for_each(|word| word.store(77, SeqCst));
        rig.run("print_nothing", 4096, address(out), 0).unwrap();
        assert!(out.iter().all(|word| word.load(SeqCst) == 0));
    }
}

#[test]
fn kernels_allocate_from_the_device_heap() {
    for rig in rigs() {
        for size in [4, 100_000] {
            let out = words(&rig.device, 128);
            rig.run("use_heap", 128, address(out), size).unwrap();
            assert!(out.iter().zip(1..).all(|(word, expected)| word.load(SeqCst) == expected));
        }
    }
}

#[test]
fn output_is_flushed_before_a_fault_is_reported() {
    let expected = "[  lane] [7   ] [0.50]\nreported\n".repeat(2);
    if in_own_process("output_is_flushed", |stdout| assert!(stdout.contains(&expected), "{stdout}"))
    {
        for rig in rigs() {
            assert_eq!(fault_kind(rig.run("print_and_trap", 1, 0, 7)), FaultKind::Trap);
            println!("reported");
        }
    }
}

/// How often each of the backend's threads has been scheduled.
fn wake_ups() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let statuses = tasks.filter_map(|task| fs::read_to_string(task.join("status")).ok());
    let ours = statuses.filter(|s| s.contains("anyhip-queue") || s.contains("anyhip-hostcall"));
    ours.map(|status| status.lines().filter(|line| line.contains("ctxt_switches")).collect())
        .collect()
}

#[test]
fn threads_start_late_fall_asleep_and_end_with_their_owners() {
    if !in_own_process("threads_start_late", |_| {}) {
        return;
    }
    let eventually = |condition: fn(Vec<String>, Vec<String>) -> bool| {
        (0..200).any(|_| {
            let before = wake_ups();
            thread::sleep(Duration::from_millis(50));
            condition(before, wake_ups())
        })
    };
    let rig = Rig::new("gfx90a", 0);
    assert_eq!(wake_ups().len(), 0);
    rig.run("print_nothing", 1, address(words(&rig.device, 1)), 0).unwrap();
    assert!(eventually(|before, after| before.len() == 2 && before == after));
    drop(rig);
    assert!(eventually(|_, after| after.is_empty()));
}
