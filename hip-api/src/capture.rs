//! Stream capture: turning what is queued on some streams into a graph.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::{CaptureError, Graph, NodeId, Operation, Result};

/// Which threads may end a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureMode {
    /// Only the one that began it.
    OneThread,
    /// Any.
    Relaxed,
}

/// Whether a stream is being captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureStatus {
    /// Its work runs.
    None,
    /// Its work goes into the capture with this id.
    Active(u64),
    /// Its capture met an error, and refuses all work until it is ended.
    Invalidated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId(pub u64);

/// What an event stands for when it is recorded in a capture.
#[derive(Clone)]
pub(crate) struct Mark {
    capture: u64,
    nodes: Vec<NodeId>,
}

/// All of a runtime's open captures.
#[derive(Default)]
pub(crate) struct Captures {
    /// Mirrors `open`, so that ordinary work takes no lock.
    any: AtomicBool,
    last_id: AtomicU64,
    open: Mutex<Vec<Capture>>,
}

struct Capture {
    id: u64,
    graph: Graph,
    valid: bool,
    only_thread: Option<ThreadId>,
    /// The stream where the capture began, then those that joined it.
    members: Vec<Member>,
}

struct Member {
    stream: StreamId,
    /// What the stream's next node will depend on.
    frontier: Vec<NodeId>,
}

impl Capture {
    fn check(&self) -> Result<(), CaptureError> {
        if self.valid { Ok(()) } else { Err(CaptureError::Invalidated) }
    }

    fn invalidate(&mut self, cause: CaptureError) -> Result<(), CaptureError> {
        self.valid = false;
        Err(cause)
    }
}

/// The index of the capture that has `stream`, and the stream's index among its members.
fn locate(open: &[Capture], stream: StreamId) -> Option<(usize, usize)> {
    open.iter().enumerate().find_map(|(index, capture)| {
        Some((index, capture.members.iter().position(|member| member.stream == stream)?))
    })
}

impl Captures {
    pub fn begin(&self, stream: StreamId, mode: CaptureMode) -> Result<(), CaptureError> {
        let mut open = self.open.lock();
        if locate(&open, stream).is_some() {
            return Err(CaptureError::AlreadyCapturing);
        }
        open.push(Capture {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            graph: Graph::default(),
            valid: true,
            only_thread: (mode == CaptureMode::OneThread).then(|| thread::current().id()),
            members: vec![Member { stream, frontier: Vec::new() }],
        });
        self.any.store(true, Relaxed);
        Ok(())
    }

    pub fn end(&self, stream: StreamId) -> Result<Graph, CaptureError> {
        let mut open = self.open.lock();
        let (index, member) = locate(&open, stream).ok_or(CaptureError::NotCapturing)?;
        if member != 0 {
            return Err(CaptureError::Unmatched);
        }
        if open[index].only_thread.is_some_and(|only| only != thread::current().id()) {
            return Err(CaptureError::WrongThread);
        }
        let capture = self.close(&mut open, index);
        capture.check()?;
        let joined = capture.graph.leaves().all(|leaf| capture.members[0].frontier.contains(&leaf));
        if joined { Ok(capture.graph) } else { Err(CaptureError::Unjoined) }
    }

    /// Forgets a stream that is gone, and with it any capture that it began.
    pub fn leave(&self, stream: StreamId) {
        let mut open = self.open.lock();
        match locate(&open, stream) {
            Some((index, 0)) => drop(self.close(&mut open, index)),
            Some((index, member)) => drop(open[index].members.remove(member)),
            None => {}
        }
    }

    fn close(&self, open: &mut Vec<Capture>, index: usize) -> Capture {
        self.any.store(open.len() > 1, Relaxed);
        open.swap_remove(index)
    }

    pub fn status(&self, stream: StreamId) -> CaptureStatus {
        let status = self.with_member(stream, |capture, _| match capture.valid {
            true => CaptureStatus::Active(capture.id),
            false => CaptureStatus::Invalidated,
        });
        status.unwrap_or(CaptureStatus::None)
    }

    /// Adds `operation` to the stream's capture, and says whether there is one.
    #[inline]
    pub fn add(&self, stream: StreamId, operation: &Operation) -> Result<bool> {
        let added = self.with_member(stream, |capture, member| {
            capture.check()?;
            let frontier = &mut capture.members[member].frontier;
            *frontier = vec![capture.graph.add(operation.clone(), frontier)?];
            Ok(true)
        });
        added.unwrap_or(Ok(false))
    }

    /// The stream's present point in its capture, if there is one.
    pub fn mark(&self, stream: StreamId) -> Result<Option<Mark>, CaptureError> {
        let mark = self.with_member(stream, |capture, member| {
            capture.check()?;
            Ok(Mark { capture: capture.id, nodes: capture.members[member].frontier.clone() })
        });
        mark.transpose()
    }

    /// Makes the stream's later work depend on `mark`, which draws the stream into that capture.
    pub fn join(&self, stream: StreamId, mark: &Mark) -> Result<(), CaptureError> {
        let mut open = self.open.lock();
        let Some(marked) = open.iter().position(|capture| capture.id == mark.capture) else {
            return Ok(());
        };
        open[marked].check()?;
        match locate(&open, stream) {
            None => open[marked].members.push(Member { stream, frontier: mark.nodes.clone() }),
            Some((index, member)) if index == marked => {
                let frontier = &mut open[index].members[member].frontier;
                frontier.extend(&mark.nodes);
                frontier.sort_unstable();
                frontier.dedup();
            }
            Some((index, _)) => return open[index].invalidate(CaptureError::Merge),
        }
        Ok(())
    }

    pub fn is_open(&self, mark: &Mark) -> bool {
        self.open.lock().iter().any(|capture| capture.id == mark.capture)
    }

    /// Fails if the stream is being captured, and makes that capture invalid.
    pub fn forbid(&self, stream: StreamId) -> Result<(), CaptureError> {
        self.with_member(stream, |capture, _| capture.invalidate(CaptureError::Unsupported))
            .unwrap_or(Ok(()))
    }

    /// Fails with `cause` if any stream is being captured, and makes every capture invalid.
    pub fn forbid_all(&self, cause: CaptureError) -> Result<(), CaptureError> {
        let mut outcome = Ok(());
        if self.any.load(Relaxed) {
            for capture in self.open.lock().iter_mut() {
                outcome = capture.invalidate(cause);
            }
        }
        outcome
    }

    #[inline]
    fn with_member<T>(
        &self,
        stream: StreamId,
        act: impl FnOnce(&mut Capture, usize) -> T,
    ) -> Option<T> {
        if !self.any.load(Relaxed) {
            return None;
        }
        let mut open = self.open.lock();
        let (index, member) = locate(&open, stream)?;
        Some(act(&mut open[index], member))
    }
}
