//! The hostcall protocol, driven by threads that behave as the device library's waves do.

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use amd_common::hostcall::{
    Console, DeviceMemory, HostcallBuffer, HostcallError, Services, Stream,
};

const WAVES: usize = 3;

// Byte offsets from the device library, which are not shared with the code under test on purpose.
const FREE_STACK: u64 = 24;
const READY_STACK: u64 = 32;

type Printed = Vec<(Stream, String)>;

struct Transcript<'a>(&'a Mutex<Printed>);

impl Console for Transcript<'_> {
    fn write(&mut self, stream: Stream, text: &[u8]) -> bool {
        self.0.lock().unwrap().push((stream, String::from_utf8(text.into()).unwrap()));
        true
    }

    fn flush(&mut self) {}
}

/// Gives out its alignment as the address, and a reference that counts live blocks.
struct Memory(Arc<()>);

impl DeviceMemory for Memory {
    type Block = Arc<()>;

    fn allocate(&self, size: usize, align: usize) -> Option<(u64, Arc<()>)> {
        (size < 1 << 30).then(|| (align as u64, self.0.clone()))
    }
}

fn word<'a>(address: u64) -> &'a AtomicU64 {
    // SAFETY: the tests pass only addresses inside a live buffer.
    unsafe { &*ptr::with_exposed_provenance(address as usize) }
}

#[derive(Clone, Copy)]
struct Wave {
    buffer: u64,
}

impl Wave {
    fn index(self, link: u64) -> u64 {
        link & word(self.buffer + 40).load(SeqCst)
    }

    fn header(self, link: u64) -> u64 {
        word(self.buffer).load(SeqCst) + 24 * self.index(link)
    }

    fn push(self, stack: u64, link: u64) {
        word(self.buffer + stack).update(SeqCst, SeqCst, |top| {
            word(self.header(link)).store(top, SeqCst);
            link
        });
    }

    fn call(self, lane: u64, service: u64, request: &[u64]) -> [u64; 2] {
        let pop = |top| word(self.header(top)).load(SeqCst);
        let link = word(self.buffer + FREE_STACK).update(SeqCst, SeqCst, pop);
        assert_ne!(link, 0, "the free stack ran dry");
        let slot = word(self.buffer + 8).load(SeqCst) + 4096 * self.index(link) + 64 * lane;
        for (index, &value) in (0..).zip(request) {
            word(slot + 8 * index).store(value, SeqCst);
        }
        let header = self.header(link);
        word(header + 8).store(1 << lane, SeqCst);
        word(header + 16).store(1 << 32 | service, SeqCst);
        self.push(READY_STACK, link);
        while word(header + 16).load(SeqCst) >> 32 & 1 != 0 {
            thread::yield_now();
        }
        let reply = [slot, slot + 8].map(|address| word(address).load(SeqCst));
        self.push(FREE_STACK, link + self.index(u64::MAX) + 1);
        reply
    }

    /// Sends one word at a time, so that the messages of different waves interleave.
    fn print(self, lane: u64, words: &[u64]) -> u64 {
        words.iter().enumerate().fold(1, |descriptor, (index, &data)| {
            let end = u64::from(index + 1 == words.len()) << 1;
            self.call(lane, 2, &[descriptor & !0xe0 | 1 << 5 | end, data])[0]
        })
    }
}

struct Outcome {
    printed: Printed,
    errors: Vec<HostcallError>,
    live_blocks: usize,
}

/// Serves `waves` threads that each run `kernel`.
fn run(waves: u64, kernel: impl Fn(Wave, u64) + Sync) -> Outcome {
    let mut memory = memmap2::MmapMut::map_anon(HostcallBuffer::size_for(WAVES)).unwrap();
    let start = NonNull::new(memory.as_mut_ptr()).unwrap();
    let (printed, blocks, mut errors) = (Mutex::default(), Arc::new(()), Vec::new());
    // SAFETY: the memory is page-aligned and outlives the buffer; the kernels are ours.
    let (mut buffer, mut services) = unsafe {
        let services = Services::new(Memory(blocks.clone()), Transcript(&printed));
        (HostcallBuffer::new(start, WAVES, 0), services)
    };
    let (wave, kernel) = (Wave { buffer: buffer.address() }, &kernel);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..waves).map(|id| scope.spawn(move || kernel(wave, id))).collect();
        while threads.iter().any(|thread| !thread.is_finished()) {
            errors.extend(buffer.serve(&mut services).err());
            thread::yield_now();
        }
    });
    errors.extend(buffer.serve(&mut services).err());
    let printed = printed.lock().unwrap().clone();
    Outcome { printed, errors, live_blocks: Arc::strong_count(&blocks) - 2 }
}

#[test]
fn interleaved_messages_arrive_whole_and_in_order() {
    let format = u64::from_le_bytes(*b"%d:%3d\n\0");
    let outcome = run(WAVES as u64, |wave, id| {
        for line in 0..50 {
            assert_eq!(wave.print(id * 31, &[0, format, id, line]), 6);
        }
    });
    assert_eq!(outcome.errors, []);
    for id in 0..WAVES {
        let own = outcome.printed.iter().filter(|(_, text)| text.starts_with(&id.to_string()));
        assert!(own.cloned().eq((0..50).map(|line| (Stream::Out, format!("{id}:{line:3}\n")))));
    }
}

#[test]
fn the_control_word_picks_the_stream() {
    let outcome = run(1, |wave, _| {
        assert_eq!(wave.print(0, &[1, b'e'.into()]), 1);
        assert_eq!(wave.print(0, &[2, b'x'.into()]), u64::MAX);
    });
    assert_eq!(outcome.printed, [(Stream::Error, "e".into())]);
}

#[test]
fn calls_host_functions() {
    extern "C" fn sum_and_last(outputs: &mut [u64; 2], inputs: &[u64; 7]) {
        *outputs = [inputs.iter().sum(), inputs[6]];
    }
    let function = (sum_and_last as *const ()).expose_provenance() as u64;
    run(1, |wave, _| assert_eq!(wave.call(63, 1, &[function, 1, 2, 3, 4, 5, 6, 7]), [28, 7]));
}

#[test]
fn allocates_with_the_alignment_that_device_free_expects() {
    let outcome = run(1, |wave, _| {
        assert_eq!(wave.call(0, 3, &[0, 2 << 20])[0], 2 << 20);
        assert_eq!(wave.call(0, 3, &[0, 5000])[0], 4096);
        assert_eq!(wave.call(0, 3, &[0, u64::MAX])[0], 0);
        wave.call(0, 3, &[4096, 0]);
    });
    assert_eq!((outcome.errors, outcome.live_blocks), (vec![], 1));
}

#[test]
fn senseless_requests_are_answered_and_reported() {
    use HostcallError::*;
    let outcome = run(1, |wave, _| {
        for (service, first) in [(9, 1), (1, 0), (2, 77 << 8), (3, 4096)] {
            assert_eq!(wave.call(0, service, &[first]), [0, 0]);
        }
        word(wave.header(1)).store(1, SeqCst);
        word(wave.buffer + READY_STACK).store(1, SeqCst);
    });
    let expected = [UnknownService(9), NullFunction, UnknownMessage, BadFree(4096), CorruptBuffer];
    assert_eq!(outcome.errors, expected);
}
