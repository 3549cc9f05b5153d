//! Signals as kernels and packet processors see them.

use std::mem::offset_of;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use static_assertions::const_assert_eq;

/// ROCr's `amd_signal_t`. An HSA signal handle is the address of one.
///
/// Every field is atomic because the other side may write any of them at any time.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct RawSignal {
    /// [`RawSignal::USER`] or [`RawSignal::DOORBELL`].
    pub kind: AtomicI64,
    /// The value that is changed and awaited.
    pub value: AtomicI64,
    /// Where a kernel stores `event_id` before it interrupts the host. If 0, the host must poll.
    pub mailbox: AtomicU64,
    /// The driver's event for this signal.
    pub event_id: AtomicU32,
    /// When the packet that this signal completes began.
    pub start_time: AtomicU64,
    /// When that packet ended.
    pub end_time: AtomicU64,
    /// The queue of a doorbell.
    pub queue: AtomicU64,
}

const_assert_eq!(size_of::<RawSignal>(), 64);
const_assert_eq!(offset_of!(RawSignal, event_id), 24);
const_assert_eq!(offset_of!(RawSignal, start_time), 32);
const_assert_eq!(offset_of!(RawSignal, queue), 48);

impl RawSignal {
    /// The kind of an ordinary signal.
    pub const USER: i64 = 1;
    /// The kind of a queue's doorbell.
    pub const DOORBELL: i64 = -1;

    /// An ordinary signal that raises no interrupt.
    pub fn polled(value: i64) -> Self {
        Self { kind: Self::USER.into(), value: value.into(), ..Self::default() }
    }
}
