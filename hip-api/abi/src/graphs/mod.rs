//! Graphs and their shape. A node's handle is its graph's plus its number.

mod capture;
mod executable;
mod kernel_nodes;
mod kinds;
mod memory;
mod user_objects;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use hip_api::{Graph, MAX_GRAPH_NESTING, NodeId, Operation, OperationView, SharedGraph};
use parking_lot::Mutex;

pub use self::capture::*;
pub use self::executable::*;
pub use self::kernel_nodes::*;
pub use self::kinds::*;
pub use self::memory::*;
pub use self::user_objects::*;
use crate::params::{Address, Out, Text, require};
use crate::registry::{Handle, Handled, PART_BITS, Ref, handled, new_handle};
use crate::shim::{Call, Param};
use crate::status::{Result, Status};

/// The bits of a node's handle that are its own, and the most nodes that a graph can ever have had.
const PART: Handle = (1 << PART_BITS) - 1;

/// A graph, or a child graph inside one.
pub struct GraphObject {
    handle: Handle,
    root: SharedGraph,
    /// The child nodes that lead from the root to it.
    path: Vec<NodeId>,
    kept: Mutex<Kept>,
}

/// What only the C API keeps about a graph.
#[derive(Default)]
struct Kept {
    /// The original, and the first node that is not from it.
    cloned_from: Option<(Handle, NodeId)>,
    /// What was last instantiated from it.
    executable: Handle,
    arguments: BTreeMap<NodeId, LentArguments>,
    children: BTreeMap<NodeId, ChildHandle>,
}

/// The handle of a child graph, which lasts as long as its node.
struct ChildHandle(Handle);

impl Drop for ChildHandle {
    fn drop(&mut self) {
        let _ = GraphObject::registry().remove(self.0);
    }
}

handled!(GraphObject, InvalidValue);

/// A `hipGraph_t` argument.
pub type GraphArg = Ref<GraphObject>;

/// A `hipGraphNode_t` argument.
pub struct NodeArg {
    graph: GraphArg,
    id: NodeId,
}

impl Param for NodeArg {
    type C = Handle;

    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        Self::find(handle)
    }
}

impl NodeArg {
    fn find(handle: Handle) -> Result<Self> {
        let (graph, id) =
            (GraphObject::registry().get(handle & !PART)?, node_in(handle & !PART, handle));
        graph.with(|graph| graph.operation(id).map(drop))?;
        Ok(Self { graph, id })
    }

    fn operation(&self) -> Result<Operation> {
        self.graph.with(|graph| graph.operation(self.id).cloned())
    }

    /// Gives the node another operation, which for a launch keeps its attributes.
    fn replace(&self, operation: Operation) -> Result {
        self.store(inherit(operation, &self.operation()?)?)
    }

    fn store(&self, operation: Operation) -> Result {
        self.graph.with(|graph| graph.replace(self.id, operation.clone()))?;
        let mut kept = self.graph.kept.lock();
        kept.children.remove(&self.id);
        kept.arguments.entry(self.id).and_modify(|lent| lent.refresh(&operation));
        Ok(())
    }
}

/// A node of another graph gets a number that this one lacks.
fn node_in(graph: Handle, node: Handle) -> NodeId {
    NodeId(node.wrapping_sub(graph + 1) as usize)
}

impl GraphObject {
    fn add(root: SharedGraph, handle: Handle) -> Handle {
        Self::registry()
            .add_as(handle, Self { handle, root, path: Vec::new(), kept: Mutex::default() });
        handle
    }

    fn with<T>(&self, act: impl FnOnce(&mut Graph) -> hip_api::Result<T>) -> Result<T> {
        Ok(act(self.root.lock().descendant_mut(&self.path)?)?)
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

    fn add_node(&self, operation: Operation, after: Address, count: usize) -> Result<Handle> {
        self.add_with(after, count, |graph, after| graph.add(operation, after))
    }

    fn add_with(
        &self,
        after: Address,
        count: usize,
        add: impl FnOnce(&mut Graph, &[NodeId]) -> hip_api::Result<NodeId>,
    ) -> Result<Handle> {
        // Each can be named once, and a count that is too high would be read past.
        let numbered = self.with(|graph| Ok(graph.next_node().0))?;
        require(count <= numbered)?;
        if numbered as Handle >= PART {
            return Err(Status::OutOfMemory);
        }
        let after = self.nodes(after, count)?;
        self.with(|graph| add(graph, &after)).map(|node| self.handle_of(node))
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
        let listed = self.list(self.with(|graph| Ok(pick(graph)))?, out, &count);
        count.give(listed)
    }
}

pub fn create(out: Out<Handle>, flags: u32) -> Result {
    require(flags == 0)?;
    out.give(GraphObject::add(SharedGraph::default(), new_handle()))
}

pub fn destroy(handle: Handle) -> Result {
    require(handle != 0)?;
    GraphObject::registry().remove(handle).map(drop).map_err(|_| Status::IllegalState)
}

pub fn clone(out: Out<Handle>, original: GraphArg) -> Result {
    let graph = original.with(|graph| Ok(graph.clone()))?;
    if graph.has_memory_nodes() {
        return Err(Status::NotSupported);
    }
    let cloned_from = Some((original.handle, graph.next_node()));
    let handle = GraphObject::add(Arc::new(graph.into()), new_handle());
    GraphObject::registry().get(handle)?.kept.lock().cloned_from = cloned_from;
    out.give(handle)
}

pub fn find_in_clone(out: Out<Handle>, original: NodeArg, clone: GraphArg) -> Result {
    let (from, inherited) = clone.kept.lock().cloned_from.ok_or(Status::InvalidValue)?;
    require(from == original.graph.handle && original.id < inherited)?;
    clone.with(|graph| graph.operation(original.id).map(drop))?;
    out.give(clone.handle_of(original.id))
}

/// Gives the node's own graph, not a copy: changing it changes the node.
pub fn child_of(node: NodeArg, out: Out<Handle>) -> Result {
    let parent = &node.graph;
    require(kind_of(&node.operation()?) == CHILD && parent.path.len() < MAX_GRAPH_NESTING)?;
    let mut kept = parent.kept.lock();
    let ChildHandle(handle) =
        *kept.children.entry(node.id).or_insert_with(|| ChildHandle(new_handle()));
    let path = [&parent.path[..], &[node.id]].concat();
    GraphObject::registry().add_as(
        handle,
        GraphObject { handle, root: parent.root.clone(), path, kept: Mutex::default() },
    );
    out.give(handle)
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
    let (firsts, seconds) = graph.with(|graph| Ok(graph.edges().unzip()))?;
    graph.list(firsts, earlier, &count);
    graph.give(|_| seconds, later, count)
}

pub fn add_edges(graph: GraphArg, earlier: Address, later: Address, count: usize) -> Result {
    let edges = graph.edges(earlier, later, count)?;
    graph.with(|graph| graph.add_edges(&edges))
}

pub fn remove_edges(graph: GraphArg, earlier: Address, later: Address, count: usize) -> Result {
    require(count <= graph.with(|graph| Ok(graph.edges().len()))?)?;
    let edges = graph.edges(earlier, later, count)?;
    graph.with(|graph| graph.remove_edges(&edges))
}

pub fn add_empty(out: Out<Handle>, graph: GraphArg, after: Address, count: usize) -> Result {
    out.give(graph.add_node(Operation::NOTHING, after, count)?)
}

pub fn remove(node: NodeArg) -> Result {
    if let OperationView::Allocate { .. } | OperationView::Free { .. } = node.operation()?.view() {
        return Err(Status::NotSupported);
    }
    node.graph.with(|graph| graph.remove(node.id))?;
    let mut kept = node.graph.kept.lock();
    kept.arguments.remove(&node.id);
    kept.children.remove(&node.id);
    Ok(())
}

/// Writes the graph for Graphviz. The flags ask for details, of which there is one level.
pub fn write_dot(graph: GraphArg, path: Text) -> Result {
    let text = graph.with(|graph| Ok(graph.to_dot()))?;
    std::fs::write(OsStr::from_bytes(path.as_c_str().to_bytes()), text)
        .map_err(|_| Status::OperatingSystem)
}
