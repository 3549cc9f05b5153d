//! Stream capture: turning what is queued on some streams into a graph.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::{CaptureError, Graph, NodeId, Result, Stream, StreamKind};

/// Whose calls that [cannot be captured](crate::Runtime::check_uncaptured) spoil a capture, and who may end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureMode {
    /// Any thread's calls. Only the thread that began it may end it.
    Global,
    /// Those of the thread that began it, which alone may end it.
    OneThread,
    /// Nobody's. Any thread may end it.
    Relaxed,
}

thread_local! {
    static THREAD_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

impl CaptureMode {
    /// Makes the calling thread heed only the captures that it would if none were stricter than this mode. Gives the
    /// mode that it had, which at first is `Global`.
    pub fn exchange_for_thread(self) -> Self {
        THREAD_MODE.replace(self)
    }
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

/// A graph that can be read and changed while streams are captured into it.
pub type SharedGraph = Arc<Mutex<Graph>>;

/// Where a captured stream's next work will go.
pub struct CapturePoint {
    /// The graph that it is added to.
    pub graph: SharedGraph,
    /// The child nodes that lead to the graph inside that one which gets it, if it is not that one itself.
    pub path: Vec<NodeId>,
    /// The nodes that it will run after.
    pub after: Vec<NodeId>,
}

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
    graph: SharedGraph,
    path: Vec<NodeId>,
    valid: bool,
    mode: CaptureMode,
    thread: ThreadId,
    /// The stream where the capture began, then those that joined it.
    members: Vec<Member>,
    /// What forked streams had done last when they were dropped.
    abandoned: Vec<NodeId>,
    /// Nodes that a stream was told not to follow, which therefore need no joining.
    excused: BTreeSet<NodeId>,
}

struct Member {
    stream: u64,
    kind: StreamKind,
    /// What the stream's next node will depend on.
    frontier: Vec<NodeId>,
}

impl Member {
    fn new(stream: &Stream, frontier: Vec<NodeId>) -> Result<Self, CaptureError> {
        match stream.kind() {
            StreamKind::Null => Err(CaptureError::NullStream),
            kind => Ok(Self { stream: stream.number(), kind, frontier }),
        }
    }

    fn follow(&mut self, nodes: &[NodeId]) {
        let mut known = BTreeSet::from_iter(self.frontier.iter().copied());
        self.frontier.extend(nodes.iter().filter(|&&node| known.insert(node)));
    }
}

impl Capture {
    fn check(&self) -> Result<(), CaptureError> {
        if self.valid { Ok(()) } else { Err(CaptureError::Invalidated) }
    }

    fn invalidate(&mut self, cause: CaptureError) -> Result<(), CaptureError> {
        self.valid = false;
        Err(cause)
    }

    fn is_joined(&self) -> Result<bool> {
        let (mut root, origin) = (self.graph.lock(), &self.members[0].frontier);
        let graph = root.descendant_mut(&self.path)?;
        let mut forked =
            self.members[1..].iter().flat_map(|member| &member.frontier).chain(&self.abandoned);
        Ok(forked.all(|&node| {
            origin.contains(&node)
                || self.excused.contains(&node)
                || graph.dependents(node).next().is_some()
        }))
    }
}

/// The index of the capture that has `stream`, and the stream's index among its members.
fn locate(open: &[Capture], stream: &Stream) -> Option<(usize, usize)> {
    open.iter().enumerate().find_map(|(index, capture)| {
        Some((index, capture.members.iter().position(|member| member.stream == stream.number())?))
    })
}

impl Stream {
    /// Starts to gather the stream's work into a graph, in place of running it. Another stream
    /// joins the capture by waiting for an event that was recorded in it.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result {
        self.begin_capture_at(
            CapturePoint { graph: SharedGraph::default(), path: Vec::new(), after: Vec::new() },
            mode,
        )
    }

    /// Like [`begin_capture`](Self::begin_capture), into a graph that exists.
    pub fn begin_capture_at(
        &self,
        CapturePoint { graph, path, after }: CapturePoint,
        mode: CaptureMode,
    ) -> Result {
        graph.lock().descendant_mut(&path)?.check_nodes(&after)?;
        let (captures, mut origin) = (self.captures(), Member::new(self, Vec::new())?);
        origin.follow(&after);
        let mut open = captures.open.lock();
        if locate(&open, self).is_some() {
            return Err(CaptureError::AlreadyCapturing.into());
        }
        open.push(Capture {
            id: captures.last_id.fetch_add(1, Relaxed) + 1,
            graph,
            path,
            valid: true,
            mode,
            thread: thread::current().id(),
            members: vec![origin],
            abandoned: Vec::new(),
            excused: BTreeSet::new(),
        });
        captures.any.store(true, Relaxed);
        Ok(())
    }

    /// Ends the capture that began on this stream, and gives its graph as it is now.
    pub fn end_capture(&self) -> Result<Graph> {
        let graph = self.end_shared_capture()?;
        Ok(Arc::try_unwrap(graph).map_or_else(|shared| shared.lock().clone(), Mutex::into_inner))
    }

    /// Like [`end_capture`](Self::end_capture), but gives the very graph that was captured into.
    pub fn end_shared_capture(&self) -> Result<SharedGraph, CaptureError> {
        let mut open = self.captures().open.lock();
        let (index, member) = locate(&open, self).ok_or(CaptureError::NotCapturing)?;
        if member != 0 {
            return Err(CaptureError::Unmatched);
        }
        if open[index].mode != CaptureMode::Relaxed && open[index].thread != thread::current().id()
        {
            return Err(CaptureError::WrongThread);
        }
        let capture = self.captures().close(&mut open, index);
        drop(open);
        capture.check()?;
        if capture.is_joined().map_err(|_| CaptureError::Invalidated)? {
            Ok(capture.graph)
        } else {
            Err(CaptureError::Unjoined)
        }
    }

    /// Whether the stream is being captured.
    #[inline]
    pub fn capture_status(&self) -> CaptureStatus {
        let status = self.in_capture(|capture, _| match capture.valid {
            true => CaptureStatus::Active(capture.id),
            false => CaptureStatus::Invalidated,
        });
        status.unwrap_or(CaptureStatus::None)
    }

    /// Whether this is the null stream, and its work would have to follow that of a captured stream.
    pub fn follows_a_capture(&self) -> bool {
        let has_blocking = |capture: &Capture| {
            capture.members.iter().any(|member| member.kind == StreamKind::Blocking)
        };
        self.kind() == StreamKind::Null && self.captures().open.lock().iter().any(has_blocking)
    }

    /// Where the stream's next work will go, if it is being captured.
    pub fn capture_point(&self) -> Option<CapturePoint> {
        self.in_capture(|capture, member| CapturePoint {
            graph: capture.graph.clone(),
            path: capture.path.clone(),
            after: capture.members[member].frontier.clone(),
        })
    }

    /// Makes a captured stream's next work run after these nodes of its graph, and no others.
    pub fn set_capture_dependencies(&self, nodes: &[NodeId]) -> Result {
        let outcome = self.in_capture(|capture, member| {
            capture.graph.lock().descendant_mut(&capture.path)?.check_nodes(nodes)?;
            let member = &mut capture.members[member];
            capture.excused.extend(member.frontier.drain(..));
            member.follow(nodes);
            Ok(())
        });
        outcome.unwrap_or(Err(CaptureError::NotCapturing.into()))
    }

    /// If the stream is being captured, lets `add` put a node after the given ones, and makes that the stream's last.
    #[inline]
    pub(crate) fn capture<T>(
        &self,
        add: impl FnOnce(&mut Graph, &[NodeId]) -> Result<(NodeId, T)>,
    ) -> Option<Result<T>> {
        self.in_capture(|capture, member| {
            capture.check()?;
            let (mut root, frontier) =
                (capture.graph.lock(), &mut capture.members[member].frontier);
            let graph = root.descendant_mut(&capture.path)?;
            // The graph's owner may have removed some.
            frontier.retain(|&node| graph.operation(node).is_ok());
            let (node, result) = add(graph, frontier)?;
            *frontier = vec![node];
            Ok(result)
        })
    }

    /// The stream's present point in its capture, if there is one.
    pub(crate) fn capture_mark(&self) -> Result<Option<Mark>, CaptureError> {
        let mark = self.in_capture(|capture, member| {
            capture.check()?;
            Ok(Mark { capture: capture.id, nodes: capture.members[member].frontier.clone() })
        });
        mark.transpose()
    }

    /// Makes the stream's later work depend on `mark`, which draws the stream into that capture.
    pub(crate) fn join_capture(&self, mark: &Mark) -> Result<(), CaptureError> {
        let mut open = self.captures().open.lock();
        let Some(marked) = open.iter().position(|capture| capture.id == mark.capture) else {
            return Ok(());
        };
        open[marked].check()?;
        match locate(&open, self) {
            None => open[marked].members.push(Member::new(self, mark.nodes.clone())?),
            Some((index, member)) if index == marked => {
                open[index].members[member].follow(&mark.nodes)
            }
            Some((index, _)) => return open[index].invalidate(CaptureError::Merge),
        }
        Ok(())
    }

    /// Takes a stream that is gone out of its capture, and ends that if it began it.
    pub(crate) fn leave_capture(&self) {
        let mut open = self.captures().open.lock();
        let ended = match locate(&open, self) {
            Some((index, 0)) => self.captures().close(&mut open, index),
            Some((index, member)) => {
                let Member { frontier, .. } = open[index].members.remove(member);
                return open[index].abandoned.extend(frontier);
            }
            None => return,
        };
        // The graph may own streams.
        drop(open);
        drop(ended);
    }

    /// Fails if the stream is being captured, and makes that capture invalid.
    pub(crate) fn forbid_capture(&self) -> Result<(), CaptureError> {
        self.in_capture(|capture, _| capture.invalidate(CaptureError::Unsupported))
            .unwrap_or(Ok(()))
    }

    #[inline]
    fn in_capture<T>(&self, act: impl FnOnce(&mut Capture, usize) -> T) -> Option<T> {
        if !self.captures().any.load(Relaxed) {
            return None;
        }
        let mut open = self.captures().open.lock();
        let (index, member) = locate(&open, self)?;
        Some(act(&mut open[index], member))
    }

    fn captures(&self) -> &Captures {
        &self.device().shared().captures
    }
}

impl Captures {
    pub fn is_open(&self, mark: &Mark) -> bool {
        self.open.lock().iter().any(|capture| capture.id == mark.capture)
    }

    /// Fails with `cause` if any stream is being captured, and makes every capture invalid.
    pub fn forbid_all(&self, cause: CaptureError) -> Result<(), CaptureError> {
        self.forbid(cause, |_| true)
    }

    /// Does the same for the captures that the calling thread has to heed.
    #[inline]
    pub fn forbid_by_mode(&self) -> Result<(), CaptureError> {
        self.forbid(CaptureError::Unsupported, |capture| match (THREAD_MODE.get(), capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == thread::current().id(),
        })
    }

    #[inline]
    fn forbid(
        &self,
        cause: CaptureError,
        chosen: impl Fn(&Capture) -> bool,
    ) -> Result<(), CaptureError> {
        let mut outcome = Ok(());
        if self.any.load(Relaxed) {
            for capture in self.open.lock().iter_mut().filter(|capture| chosen(capture)) {
                outcome = capture.invalidate(cause);
            }
        }
        outcome
    }

    fn close(&self, open: &mut Vec<Capture>, index: usize) -> Capture {
        self.any.store(open.len() > 1, Relaxed);
        open.swap_remove(index)
    }
}
