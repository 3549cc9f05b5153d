//! An emulated signal: a counter that threads can sleep on.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Condvar, Mutex};

/// A value that only rises. Raising it makes a system call only when that ends somebody's wait.
#[repr(align(64))]
pub(crate) struct Signal {
    value: AtomicU64,
    /// The lowest value that a sleeper awaits.
    awaited: AtomicU64,
    sleepers: Mutex<()>,
    raised: Condvar,
}

impl Signal {
    pub fn new() -> Self {
        let (sleepers, raised) = Default::default();
        Self { value: 0.into(), awaited: u64::MAX.into(), sleepers, raised }
    }

    pub fn value(&self) -> u64 {
        self.value.load(SeqCst)
    }

    // Each side writes its own word and then reads the other's, so one of them sees both writes.
    pub fn add(&self, amount: u64) {
        if self.value.fetch_add(amount, SeqCst) + amount >= self.awaited.load(SeqCst) {
            let _sleepers = self.sleepers.lock();
            self.awaited.store(u64::MAX, SeqCst);
            self.raised.notify_all();
        }
    }

    /// Sleeps until the value is at least `value`.
    pub fn wait(&self, value: u64) {
        let mut sleepers = self.sleepers.lock();
        loop {
            self.awaited.fetch_min(value, SeqCst);
            if self.value() >= value {
                return;
            }
            self.raised.wait(&mut sleepers);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn wakes_each_sleeper_at_its_own_value() {
        let signal = &Signal::new();
        thread::scope(|scope| {
            for step in [1, 7, 1000] {
                scope.spawn(move || {
                    for value in (0..=20_000).step_by(step) {
                        signal.wait(value);
                        assert!(signal.value() >= value);
                    }
                });
            }
            for _ in 0..20_000 {
                signal.add(1);
                thread::yield_now();
            }
        });
    }
}
