//! Events: how threads sleep until a GPU has something to say.
//!
//! An event of the signal kind has a slot in a page that GPUs can write. A GPU raises it by storing
//! something there and then interrupting the host.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::{Errno, Result};

use crate::abi::{CreateEvent, EventData};

const SIGNAL: u32 = 0;
const DEBUG: u32 = 5;
const MEMORY_FAULT: u32 = 8;

const SLOTS: u32 = 4096;
const EMPTY_SLOT: u64 = u64::MAX;

#[derive(Default)]
pub struct Events {
    page: OnceLock<&'static [AtomicU64]>,
    /// No slot from here on has been used.
    slots_used: AtomicUsize,
    events: Mutex<FxHashMap<u32, Event>>,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    is_set: bool,
    /// One more than how often it has been set.
    age: u64,
    /// The GPU and the address of a memory fault.
    fault: Option<(u32, u64)>,
    waiters: Vec<Thread>,
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        self.waiters.iter().for_each(Thread::unpark);
    }
}

impl Events {
    pub fn set_page(&self, page: &'static [AtomicU64]) -> Result<()> {
        let page = page.get(..SLOTS as usize).ok_or(Errno::INVAL)?;
        page.iter().for_each(|slot| slot.store(EMPTY_SLOT, SeqCst));
        self.page.set(page).map_err(|_| Errno::INVAL)
    }

    pub fn create(&self, request: &mut CreateEvent) -> Result<()> {
        let mut events = self.events.lock();
        let has_slot = matches!(request.kind, SIGNAL | DEBUG);
        let mut ids = if has_slot { 0..SLOTS } else { 1 << 30..1 << 31 };
        let id = ids.find(|id| !events.contains_key(id)).ok_or(Errno::NOSPC)?;
        if has_slot {
            self.page.get().ok_or(Errno::INVAL)?[id as usize].store(EMPTY_SLOT, SeqCst);
            self.slots_used.fetch_max(id as usize + 1, SeqCst);
        }
        let (kind, auto_reset) = (request.kind, request.auto_reset != 0);
        events.insert(
            id,
            Event { kind, auto_reset, is_set: false, age: 1, fault: None, waiters: Vec::new() },
        );
        (request.page, request.trigger, request.event_id, request.slot) =
            (has_slot.into(), id, id, id);
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result<()> {
        self.events.lock().remove(&id).map(|mut event| event.set()).ok_or(Errno::INVAL)
    }

    pub fn set(&self, id: u32) -> Result<()> {
        self.events.lock().get_mut(&id).map(Event::set).ok_or(Errno::INVAL)
    }

    pub fn reset(&self, id: u32) -> Result<()> {
        self.events.lock().get_mut(&id).map(|event| event.is_set = false).ok_or(Errno::INVAL)
    }

    /// Sets each event whose slot a GPU has written.
    pub fn interrupt(&self) {
        let slots =
            self.page.get().into_iter().flat_map(|page| &page[..self.slots_used.load(SeqCst)]);
        for (id, slot) in (0..).zip(slots) {
            if slot.load(SeqCst) != EMPTY_SLOT && slot.swap(EMPTY_SLOT, SeqCst) != EMPTY_SLOT {
                let _ = self.set(id);
            }
        }
    }

    /// Tells of a memory fault, and says whether anything was there to hear. ROCr only listens once.
    pub fn report_fault(&self, gpu_id: u32, address: u64) -> bool {
        let mut heard = false;
        for event in self
            .events
            .lock()
            .values_mut()
            .filter(|event| event.kind == MEMORY_FAULT && event.fault.is_none())
        {
            event.fault = Some((gpu_id, address));
            event.set();
            heard = true;
        }
        heard
    }

    /// Waits for all or any of the events, and says whether that happened in time.
    pub fn wait(
        &self,
        wanted: &mut [EventData],
        for_all: bool,
        timeout: Option<Duration>,
    ) -> Result<bool> {
        let (deadline, me) = (timeout.map(|timeout| Instant::now() + timeout), thread::current());
        let mut events = self.events.lock();
        if wanted.iter().any(|data| !events.contains_key(&data.event_id)) {
            return Err(Errno::INVAL);
        }
        // For each, the age that means that nothing has happened yet. No event has an age of 0.
        let join = |data: &EventData| {
            let event = events.get_mut(&data.event_id)?;
            event.waiters.push(me.clone());
            let was_set = event.is_set;
            event.is_set &= !event.auto_reset;
            let seen = Some(data.age_or_failure[0]).filter(|&age| age != 0 && event.kind == SIGNAL);
            Some(if was_set { 0 } else { seen.unwrap_or(event.age) })
        };
        let ages: Vec<_> = wanted.iter().filter_map(join).collect();

        let outcome = loop {
            let happened = wanted
                .iter()
                .zip(&ages)
                .map(|(data, &age)| Some(events.get(&data.event_id)?.age != age));
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match happened.map(|happened| happened.map(usize::from)).sum::<Option<usize>>() {
                None => break Err(Errno::IO),
                Some(count) if count >= if for_all { wanted.len() } else { 1 } => break Ok(true),
                _ if left.is_some_and(|left| left.is_zero()) => break Ok(false),
                _ => parking_lot::MutexGuard::unlocked(&mut events, || {
                    left.map_or_else(thread::park, thread::park_timeout)
                }),
            }
        };

        for (data, age) in wanted.iter_mut().zip(ages) {
            let Some(event) = events.get_mut(&data.event_id) else { continue };
            event.waiters.retain(|waiter| waiter.id() != me.id());
            match event.fault {
                _ if event.age == age || outcome != Ok(true) => {}
                // The first word of the failure says that the page was not present.
                Some(fault) => (data.age_or_failure, (data.gpu_id, data.address)) = ([1, 0], fault),
                None if event.kind == SIGNAL && data.age_or_failure[0] != 0 => {
                    data.age_or_failure[0] = event.age
                }
                None => {}
            }
        }
        outcome
    }
}
