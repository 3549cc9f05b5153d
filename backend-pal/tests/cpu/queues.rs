//! Order, fences and progress, without kernels.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use amd_common::device::{Command, Extent, OnlineDevice, Pattern, Queue, Region, Residence};
use rand::prelude::*;

use crate::{address, device, submit, words};

fn region(words: &[AtomicU32]) -> Region {
    Region::linear(address(words), Residence::Shared)
}

fn fill(words: &[AtomicU32], value: u32) -> Command {
    let extent = Extent::linear(size_of_val(words));
    Command::Fill { to: region(words), pattern: Pattern::U32(value), extent }
}

fn copy(to: &[AtomicU32], from: &[AtomicU32]) -> Command {
    Command::Copy { to: region(to), from: region(from), extent: Extent::linear(size_of_val(to)) }
}

fn call(function: impl FnOnce() + Send + 'static) -> Command {
    Command::Callback(Box::new(|_| function()))
}

/// Holds `queue` up until the result is dropped.
fn block(queue: &dyn Queue) -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    submit(queue, call(move || assert!(receiver.recv().is_err()))).unwrap();
    sender
}

#[test]
fn commands_run_in_order() {
    let device = device();
    let (queue, memory) = (device.create_queue().unwrap(), words(&device, 4));
    let data = [1u32, 2].map(u32::to_le_bytes).concat().into();
    submit(&*queue, Command::Upload { to: region(memory), data }).unwrap();
    submit(&*queue, copy(&memory[2..], &memory[..2])).unwrap();
    // SAFETY: the memory is never freed.
    unsafe { queue.submit_and_finish(fill(&memory[1..3], 9)) }.unwrap();
    assert!(queue.is_idle());
    assert_eq!(memory.iter().map(|word| word.load(SeqCst)).collect::<Vec<_>>(), [1, 9, 9, 2]);
}

#[test]
fn work_runs_with_nobody_waiting_even_on_a_dropped_or_sleeping_queue() {
    let queue = device().create_queue().unwrap();
    let (sender, receiver) = mpsc::channel();
    for pause in [0, 1, 30] {
        let sender = sender.clone();
        submit(&*queue, call(move || sender.send(pause).unwrap())).unwrap();
        assert_eq!(receiver.recv(), Ok(pause));
        thread::sleep(Duration::from_millis(pause));
    }
    let gate = block(&*queue);
    submit(&*queue, call(move || sender.send(99).unwrap())).unwrap();
    drop((queue, gate));
    assert_eq!(receiver.recv(), Ok(99));
}

#[test]
fn callbacks_never_run_on_the_waiting_thread() {
    let queue = device().create_queue().unwrap();
    let waiter = thread::current().id();
    for _ in 0..100 {
        submit(&*queue, call(move || assert_ne!(thread::current().id(), waiter))).unwrap();
        queue.finish().unwrap();
    }
}

#[test]
fn a_fence_covers_earlier_work_only() {
    let queue = device().create_queue().unwrap();
    let start = queue.fence(true).unwrap();
    assert!(start.is_reached());
    let first_gate = block(&*queue);
    let (timed, untimed) = (queue.fence(true).unwrap(), queue.fence(false).unwrap());
    let _second_gate = block(&*queue);
    assert!(!timed.is_reached() && !untimed.is_reached() && timed.timestamp().is_none());

    thread::sleep(Duration::from_millis(1));
    drop(first_gate);
    untimed.wait().unwrap();
    assert!(timed.is_reached() && !queue.is_idle());
    assert!(timed.timestamp().unwrap() > start.timestamp().unwrap());
    assert_eq!(untimed.timestamp(), None);
}

#[test]
fn a_value_passes_down_a_long_chain_of_queues_on_two_devices() {
    let devices = [device(), device()];
    let memory = words(&devices[0], 101);
    let first = devices[0].create_queue().unwrap();
    let gate = block(&*first);
    submit(&*first, fill(&memory[..1], 5)).unwrap();
    let last =
        memory.windows(2).zip(devices.iter().cycle()).fold(first, |before, (pair, device)| {
            let queue = device.create_queue().unwrap();
            submit(&*queue, Command::Wait(before.fence(false).unwrap())).unwrap();
            submit(&*queue, copy(&pair[1..], &pair[..1])).unwrap();
            queue
        });
    assert!(!last.is_idle());
    drop(gate);
    last.finish().unwrap();
    assert_eq!(memory[100].load(SeqCst), 5);
}

#[test]
fn a_panic_in_a_callback_is_a_fault_and_not_a_hang() {
    let device = device();
    let queue = device.create_queue().unwrap();
    submit(&*queue, call(|| std::panic::resume_unwind(Box::new(())))).unwrap();
    assert_eq!(queue.finish().unwrap_err().to_string(), "a queued command panicked");
    device.reset();
    assert_eq!(queue.finish(), Ok(()));
}

#[test]
fn many_threads_share_queues_without_losing_work_or_wake_ups() {
    let device = &device();
    let queues = &[(); 3].map(|()| device.create_queue().unwrap());
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let (mut rng, memory) = (StdRng::seed_from_u64(seed), words(device, 2));
                for value in 1..1500 {
                    let [writer, reader] = [(); 2].map(|()| &**queues.choose(&mut rng).unwrap());
                    submit(writer, fill(&memory[..1], value)).unwrap();
                    if rng.random_ratio(1, 20) {
                        submit(writer, call(|| {})).unwrap();
                    }
                    submit(reader, Command::Wait(writer.fence(rng.random()).unwrap())).unwrap();
                    let command = copy(&memory[1..], &memory[..1]);
                    match rng.random_range(0..3) {
                        // SAFETY: the memory is never freed.
                        0 => unsafe { reader.submit_and_finish(command) },
                        1 => submit(reader, command).and_then(|()| reader.finish()),
                        _ => submit(reader, command).and_then(|()| reader.fence(false)?.wait()),
                    }
                    .unwrap();
                    assert_eq!(memory[1].load(SeqCst), value);
                    if rng.random_ratio(1, 200) {
                        thread::sleep(Duration::from_millis(4));
                    }
                }
            });
        }
    });
}
