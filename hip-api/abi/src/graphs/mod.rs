//! Graphs and their shape. A node's handle is its graph's plus its number.

mod capture;
mod executable;
mod kinds;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use hip_api::{Graph, NodeId, Operation, OperationView};
use parking_lot::{Mutex, MutexGuard};

pub use self::capture::*;
pub use self::executable::*;
pub use self::kinds::*;
use crate::params::{Address, Out, Text, require};
use crate::registry::{Handle, Handled, PART_BITS, Ref, handled};
use crate::shim::{Call, Param};
use crate::status::{Result, Status};

/// The bits of a node's handle that are its own, and the most nodes that a graph can ever have had.
const PART: Handle = (1 << PART_BITS) - 1;

/// A graph, with what only the C API keeps about it.
#[derive(Default)]
pub struct GraphObject {
    graph: Graph,
    /// The original, and the first node that is not from it.
    cloned_from: Option<(Handle, NodeId)>,
    notes: BTreeMap<NodeId, Note>,
}

handled!(Mutex<GraphObject>, InvalidValue);

impl GraphObject {
    fn add(graph: Graph) -> Handle {
        Mutex::registry().add(Mutex::new(Self { graph, ..Self::default() }))
    }
}

/// A `hipGraph_t` argument.
pub struct GraphArg {
    handle: Handle,
    object: Ref<Mutex<GraphObject>>,
}

/// A `hipGraphNode_t` argument.
pub struct NodeArg {
    graph: GraphArg,
    id: NodeId,
}

impl Param for GraphArg {
    type C = Handle;

    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        Ok(Self { handle, object: Mutex::registry().get(handle)? })
    }
}

impl Param for NodeArg {
    type C = Handle;

    unsafe fn from_c(handle: Handle, call: Call) -> Result<Self> {
        // SAFETY: any handle will do.
        let graph = unsafe { GraphArg::from_c(handle & !PART, call) }?;
        let id = node_in(graph.handle, handle);
        graph.lock().graph.operation(id)?;
        Ok(Self { graph, id })
    }
}

/// A node of another graph gets a number that this one lacks.
fn node_in(graph: Handle, node: Handle) -> NodeId {
    NodeId(node.wrapping_sub(graph + 1) as usize)
}

impl GraphArg {
    fn lock(&self) -> MutexGuard<'_, GraphObject> {
        self.object.lock()
    }

    fn handle_of(&self, node: NodeId) -> Handle {
        self.handle + 1 + node.0 as Handle
    }

    fn nodes(&self, handles: Address, count: usize) -> Result<Vec<NodeId>> {
        // SAFETY: the C caller passes `count` handles.
        Ok(unsafe { handles.slice(count) }?
            .iter()
            .map(|&node| node_in(self.handle, node))
            .collect())
    }

    fn edges(
        &self,
        earlier: Address,
        later: Address,
        count: usize,
    ) -> Result<Vec<(NodeId, NodeId)>> {
        Ok(self.nodes(earlier, count)?.into_iter().zip(self.nodes(later, count)?).collect())
    }

    fn add(&self, (operation, note): Made, after: Address, count: usize) -> Result<Handle> {
        let mut object = self.lock();
        if object.graph.next_node().0 as Handle == PART {
            return Err(Status::OutOfMemory);
        }
        let node = object.graph.add(operation, &self.nodes(after, count)?)?;
        object.notes.extend(note.map(|note| (node, note)));
        Ok(self.handle_of(node))
    }

    /// Gives as many nodes as there is room for, or with no array just their number.
    fn list(&self, nodes: Vec<NodeId>, out: Option<Out<Handle>>, count: &Out<usize>) -> usize {
        let Some(out) = out else { return nodes.len() };
        // SAFETY: with an array, the count comes in as its length.
        let room = unsafe { count.get() };
        // SAFETY: that many fit.
        unsafe {
            out.set_each(
                nodes
                    .iter()
                    .map(|&node| self.handle_of(node))
                    .chain(std::iter::repeat(0))
                    .take(room),
            )
        };
        room.min(nodes.len())
    }

    fn give(
        &self,
        pick: impl FnOnce(&Graph) -> Vec<NodeId>,
        out: Option<Out<Handle>>,
        count: Out<usize>,
    ) -> Result {
        let listed = self.list(pick(&self.lock().graph), out, &count);
        count.give(listed)
    }
}

pub fn create(out: Out<Handle>, flags: u32) -> Result {
    require(flags == 0)?;
    out.give(GraphObject::add(Graph::default()))
}

pub fn destroy(handle: Handle) -> Result {
    require(handle != 0)?;
    Mutex::<GraphObject>::registry().remove(handle).map(drop).map_err(|_| Status::IllegalState)
}

pub fn clone(out: Out<Handle>, original: GraphArg) -> Result {
    let object = original.lock();
    let notes =
        object.notes.iter().filter_map(|(&node, note)| Some((node, note.for_clone()?))).collect();
    out.give(Mutex::registry().add(Mutex::new(GraphObject {
        graph: object.graph.clone(),
        cloned_from: Some((original.handle, object.graph.next_node())),
        notes,
    })))
}

pub fn find_in_clone(out: Out<Handle>, original: NodeArg, clone: GraphArg) -> Result {
    let object = clone.lock();
    let (from, inherited) = object.cloned_from.ok_or(Status::InvalidValue)?;
    require(from == original.graph.handle && original.id < inherited)?;
    object.graph.operation(original.id)?;
    out.give(clone.handle_of(original.id))
}

pub fn nodes(graph: GraphArg, out: Option<Out<Handle>>, count: Out<usize>) -> Result {
    graph.give(|graph| graph.nodes().collect(), out, count)
}

pub fn roots(graph: GraphArg, out: Option<Out<Handle>>, count: Out<usize>) -> Result {
    graph.give(|graph| graph.roots().collect(), out, count)
}

pub fn dependencies(node: NodeArg, out: Option<Out<Handle>>, count: Out<usize>) -> Result {
    node.graph.give(|graph| graph.dependencies(node.id).collect(), out, count)
}

pub fn dependents(node: NodeArg, out: Option<Out<Handle>>, count: Out<usize>) -> Result {
    node.graph.give(|graph| graph.dependents(node.id).collect(), out, count)
}

pub fn edges(
    graph: GraphArg,
    earlier: Option<Out<Handle>>,
    later: Option<Out<Handle>>,
    count: Out<usize>,
) -> Result {
    require(earlier.is_some() == later.is_some())?;
    let (firsts, seconds) = graph.lock().graph.edges().unzip();
    graph.list(firsts, earlier, &count);
    graph.give(|_| seconds, later, count)
}

pub fn add_edges(graph: GraphArg, earlier: Address, later: Address, count: usize) -> Result {
    Ok(graph.lock().graph.add_edges(&graph.edges(earlier, later, count)?)?)
}

pub fn remove_edges(graph: GraphArg, earlier: Address, later: Address, count: usize) -> Result {
    Ok(graph.lock().graph.remove_edges(&graph.edges(earlier, later, count)?)?)
}

pub fn add_empty(out: Out<Handle>, graph: GraphArg, after: Address, count: usize) -> Result {
    out.give(graph.add((Operation::NOTHING, None), after, count)?)
}

pub fn remove(node: NodeArg) -> Result {
    let mut object = node.graph.lock();
    object.notes.remove(&node.id);
    Ok(object.graph.remove(node.id)?)
}

/// Writes the graph for Graphviz. The flags ask for details, of which there is one level.
pub fn write_dot(graph: GraphArg, path: Text) -> Result {
    let text = graph.lock().graph.to_dot();
    std::fs::write(OsStr::from_bytes(path.as_c_str().to_bytes()), text)
        .map_err(|_| Status::OperatingSystem)
}

/// Gives a `hipGraphNodeType`.
pub fn kind(node: NodeArg, out: Out<u32>) -> Result {
    out.give(match node.graph.lock().graph.operation(node.id)?.view() {
        OperationView::Launch { .. } => 0,
        OperationView::Copy { .. } => 1,
        OperationView::Fill { .. } => 2,
        OperationView::Host => 3,
        OperationView::Nothing => 5,
        OperationView::WaitForEvent => 6,
        OperationView::RecordEvent => 7,
        OperationView::Value => 14,
    })
}
