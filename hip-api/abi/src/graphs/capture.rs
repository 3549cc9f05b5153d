//! The capture of streams into graphs.

use std::sync::{Arc, Weak};

use hip_api::{CaptureError, CaptureMode, CapturePoint, CaptureStatus, Error, Graph, SharedGraph};
use parking_lot::Mutex;

use super::{GraphArg, GraphObject};
use crate::params::{Address, Out, require};
use crate::registry::{Handle, Handled, new_handle};
use crate::status::{Result, Status};
use crate::streams::StreamArg;

/// By `hipStreamCaptureMode`.
const MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::OneThread, CaptureMode::Relaxed];

/// A graph that is being captured into, and whose handle the program knows.
struct Known {
    graph: Weak<Mutex<Graph>>,
    handle: Handle,
    /// Whether the program made the graph, and so keeps it if the capture fails.
    was_given: bool,
}

static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

/// The handle of a graph that is being captured into, which it is given now if it has none.
fn handle_of(graph: &SharedGraph) -> Handle {
    let mut known = KNOWN.lock();
    if let Some(found) = known.iter().find(|known| known.graph.as_ptr() == Arc::as_ptr(graph)) {
        return found.handle;
    }
    let handle = GraphObject::add(graph.clone(), new_handle());
    known.push(Known { graph: Arc::downgrade(graph), handle, was_given: false });
    handle
}

fn forget(graph: &SharedGraph) -> Option<Known> {
    let mut known = KNOWN.lock();
    known.retain(|known| known.graph.strong_count() != 0);
    let index = known.iter().position(|known| known.graph.as_ptr() == Arc::as_ptr(graph))?;
    Some(known.swap_remove(index))
}

fn mode_of(number: u32) -> Result<CaptureMode> {
    MODES.get(number as usize).copied().ok_or(Status::InvalidValue)
}

pub fn exchange_mode(mode: Out<u32>) -> Result {
    // SAFETY: the new mode comes in through it.
    let old = mode_of(unsafe { mode.get() })?.exchange_for_thread();
    mode.give(MODES.iter().take_while(|&&mode| mode != old).count() as u32)
}

pub fn begin_capture(stream: StreamArg, mode: u32) -> Result {
    Ok(stream.begin_capture(mode_of(mode)?)?)
}

pub fn begin_capture_to_graph(
    stream: StreamArg,
    graph: GraphArg,
    after: Address,
    edge_data: Address,
    count: usize,
    mode: u32,
) -> Result {
    if edge_data != Address::NULL {
        return Err(Status::NotSupported);
    }
    require((after == Address::NULL) == (count == 0))?;
    stream.begin_capture_at(
        CapturePoint {
            graph: graph.root.clone(),
            path: graph.path.clone(),
            after: graph.nodes(after, count)?,
        },
        mode_of(mode)?,
    )?;
    KNOWN.lock().push(Known {
        graph: Arc::downgrade(&graph.root),
        handle: graph.handle,
        was_given: true,
    });
    Ok(())
}

pub fn end_capture(stream: StreamArg, out: Out<Handle>) -> Result {
    out.set(0);
    let point = stream.capture_point();
    match stream.end_shared_capture() {
        Ok(graph) => out.give(
            forget(&graph)
                .map_or_else(|| GraphObject::add(graph, new_handle()), |known| known.handle),
        ),
        Err(error) => {
            let has_ended = matches!(error, CaptureError::Invalidated | CaptureError::Unjoined);
            let known = point.filter(|_| has_ended).and_then(|point| forget(&point.graph));
            known
                .filter(|known| !known.was_given)
                .map(|known| GraphObject::registry().remove(known.handle));
            Err(Error::from(error).into())
        }
    }
}

pub fn capture_status(stream: StreamArg, out: Out<u32>) -> Result {
    capture_info(stream, out, None)
}

pub fn capture_info(stream: StreamArg, status: Out<u32>, id: Option<Out<u64>>) -> Result {
    capture_details(stream, status, id, None, None, None)
}

pub fn capture_details(
    stream: StreamArg,
    status: Out<u32>,
    id: Option<Out<u64>>,
    graph: Option<Out<Handle>>,
    nodes: Option<Out<*const Handle>>,
    count: Option<Out<usize>>,
) -> Result {
    if stream.follows_a_capture() {
        return Err(Status::StreamCaptureImplicit);
    }
    let capture = match stream.capture_status() {
        CaptureStatus::None => return status.give(0),
        CaptureStatus::Active(capture) => capture,
        CaptureStatus::Invalidated => return status.give(2),
    };
    Out::offer(id, capture);
    if (graph.is_some() || nodes.is_some() || count.is_some())
        && let Some(point) = stream.capture_point()
    {
        let (object, mut kept) = (
            GraphObject::registry().get(handle_of(&point.graph))?,
            stream.capture_dependencies.lock(),
        );
        let handles: Vec<_> = point.after.iter().map(|&node| object.handle_of(node)).collect();
        // An earlier answer stays valid for as long as it is true.
        if *kept != handles {
            *kept = handles;
        }
        Out::offer(graph, object.handle);
        Out::offer(nodes, if kept.is_empty() { std::ptr::null() } else { kept.as_ptr() });
        Out::offer(count, kept.len());
    }
    status.give(1)
}

pub fn update_capture_dependencies(
    stream: StreamArg,
    nodes: Address,
    count: usize,
    flags: u32,
) -> Result {
    const ADD: u32 = 0;
    const SET: u32 = 1;
    let CapturePoint { graph, mut after, .. } =
        stream.capture_point().ok_or(Status::IllegalState)?;
    let graph = GraphObject::registry().get(handle_of(&graph))?;
    require(matches!(flags, ADD | SET) && count <= graph.with(|graph| Ok(graph.next_node().0))?)?;
    if flags == SET {
        after.clear();
    }
    after.extend(graph.nodes(nodes, count)?);
    Ok(stream.set_capture_dependencies(&after)?)
}
