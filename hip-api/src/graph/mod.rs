//! Graphs: operations with dependencies, built once and launched many times.
//!
//! A node is any [`Operation`], so whatever a stream can run, a graph can hold.

mod capture;
mod executable;
mod memory;

use std::any::Any;
use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

pub use self::capture::{CaptureMode, CapturePoint, CaptureStatus, SharedGraph};
pub(crate) use self::capture::{Captures, Mark};
pub use self::executable::ExecutableGraph;
pub(crate) use self::memory::{GraphHeap, GraphMemory};
use crate::operation::Work;
use crate::{GraphError, Operation, Result};

/// How many levels of child graphs there can be.
pub const MAX_GRAPH_NESTING: usize = 128;

/// Anything that has to live as long as some work may run.
pub type Keepsake = Arc<dyn Any + Send + Sync>;

/// A node's place in its graph: nodes are numbered from 0 as they are added, and no number is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// Operations, and which must finish before which. One is built node by node, or captured from a stream:
///
/// ```
/// use hip_api::{Buffer, CaptureMode, Runtime, Settings, StreamKind};
///
/// let runtime = Runtime::new(Settings::default())?;
/// let device = runtime.device(0)?;
/// let stream = device.create_stream(StreamKind::NonBlocking)?;
/// let (from, to) = (Buffer::<u8>::zeroed(device, 2)?, Buffer::zeroed(device, 2)?);
///
/// stream.begin_capture(CaptureMode::OneThread)?;
/// to.copy_from(&from, &stream)?;
/// let graph = stream.end_capture()?.instantiate()?;
///
/// for values in [[1, 2], [3, 4]] {
///     from.write(&values, &stream)?;
///     // SAFETY: both buffers are still there.
///     unsafe { stream.launch_graph(&graph) }?;
///     assert_eq!(to.to_vec(&stream)?, values);
/// }
/// # Ok::<(), hip_api::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Graph {
    /// A node that was removed leaves a gap.
    operations: Vec<Option<Operation>>,
    /// Pairs of an earlier and a later node.
    edges: BTreeSet<(NodeId, NodeId)>,
    /// The same pairs, with the later node first.
    back_edges: BTreeSet<(NodeId, NodeId)>,
    keepsakes: Vec<Keepsake>,
    /// How many levels of children it has been given.
    nesting: usize,
}

impl Operation {
    /// Runs all of a graph.
    pub fn child(graph: Graph) -> Result<Self> {
        if graph.nesting == MAX_GRAPH_NESTING {
            return Err(GraphError::TooDeep.into());
        }
        Ok(Self::new(Work::Child(Arc::new(graph))))
    }
}

impl Graph {
    /// Adds a node that runs after each of `dependencies`.
    pub fn add(&mut self, operation: Operation, dependencies: &[NodeId]) -> Result<NodeId> {
        self.check_nodes(dependencies)?;
        let node = self.next_node();
        self.insert_edges(dependencies.iter().map(|&earlier| (earlier, node)))?;
        self.operations.push(None);
        self.store(node, operation);
        Ok(node)
    }

    /// What [`add`](Self::add) will give next.
    pub fn next_node(&self) -> NodeId {
        NodeId(self.operations.len())
    }

    /// Removes a node with its edges.
    pub fn remove(&mut self, node: NodeId) -> Result {
        self.operation(node)?;
        let edges = self.dependencies(node).map(|earlier| (earlier, node));
        let edges: BTreeSet<_> =
            edges.chain(self.dependents(node).map(|later| (node, later))).collect();
        self.operations[node.0] = None;
        self.remove_edges(&Vec::from_iter(edges))
    }

    /// What a node does.
    pub fn operation(&self, node: NodeId) -> Result<&Operation> {
        Ok(self
            .operations
            .get(node.0)
            .and_then(Option::as_ref)
            .ok_or(GraphError::NoSuchNode(node.0))?)
    }

    /// Gives a node another operation of the same kind.
    pub fn replace(&mut self, node: NodeId, operation: Operation) -> Result {
        check_kind(node, self.operation(node)?, &operation)?;
        self.store(node, operation);
        Ok(())
    }

    /// The graph of a [child](Operation::child) node.
    pub fn child_mut(&mut self, node: NodeId) -> Result<&mut Self> {
        match self
            .operations
            .get_mut(node.0)
            .and_then(Option::as_mut)
            .map(|operation| &mut operation.work)
        {
            Some(Work::Child(graph)) => Ok(Arc::make_mut(graph)),
            Some(_) => Err(GraphError::OtherKind(node.0).into()),
            None => Err(GraphError::NoSuchNode(node.0).into()),
        }
    }

    /// The graph that is reached through each of these child nodes in turn.
    pub fn descendant_mut(&mut self, path: &[NodeId]) -> Result<&mut Self> {
        path.iter().try_fold(self, |graph, &node| graph.child_mut(node))
    }

    /// What the graph keeps alive. So do its clones, what is instantiated from it, and their launches until they end.
    pub fn keepsakes(&mut self) -> &mut Vec<Keepsake> {
        &mut self.keepsakes
    }

    /// Makes the second node of each pair run after the first. On an error, none is added.
    pub fn add_edges(&mut self, edges: &[(NodeId, NodeId)]) -> Result {
        edges.iter().try_for_each(|&(earlier, later)| self.check_nodes(&[earlier, later]))?;
        if edges.iter().any(|(earlier, later)| earlier == later) {
            return Err(GraphError::Cycle.into());
        }
        Ok(self.insert_edges(edges.iter().copied())?)
    }

    /// Undoes [`add_edges`](Self::add_edges). On an error, none is removed.
    pub fn remove_edges(&mut self, edges: &[(NodeId, NodeId)]) -> Result {
        if !edges.iter().all(|edge| self.edges.contains(edge)) {
            return Err(GraphError::NoSuchEdge.into());
        }
        for &(earlier, later) in edges {
            self.edges.remove(&(earlier, later));
            self.back_edges.remove(&(later, earlier));
        }
        Ok(())
    }

    /// All nodes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        let live = self.operations.iter().enumerate().filter(|(_, operation)| operation.is_some());
        live.map(|(number, _)| NodeId(number)).collect::<Vec<_>>().into_iter()
    }

    /// All pairs of an earlier and a later node.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (NodeId, NodeId)> {
        self.edges.iter().copied()
    }

    /// The nodes that depend on no other.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(|&node| self.dependencies(node).next().is_none())
    }

    /// The nodes that no other depends on.
    pub fn leaves(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(|&node| self.dependents(node).next().is_none())
    }

    /// The nodes that this one runs after.
    pub fn dependencies(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        paired_with(&self.back_edges, node)
    }

    /// The nodes that run after this one.
    pub fn dependents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        paired_with(&self.edges, node)
    }

    /// Makes a snapshot of the graph that can be launched.
    pub fn instantiate(&self) -> Result<ExecutableGraph> {
        ExecutableGraph::new(self, 0)
    }

    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let nodes = self.operations.iter().enumerate().filter_map(|(number, operation)| {
            let label =
                operation.as_ref()?.view().to_string().replace('\\', "\\\\").replace('"', "\\\"");
            Some(format!("  {number} [label=\"{label}\"];\n"))
        });
        let edges =
            self.edges().map(|(earlier, later)| format!("  {} -> {};\n", earlier.0, later.0));
        format!("digraph {{\n{}}}\n", nodes.chain(edges).collect::<String>())
    }

    fn check_nodes(&self, nodes: &[NodeId]) -> Result {
        nodes.iter().try_for_each(|&node| self.operation(node).map(drop))
    }

    fn store(&mut self, node: NodeId, operation: Operation) {
        if let Work::Child(child) = &operation.work {
            self.nesting = self.nesting.max(child.nesting + 1);
        }
        self.operations[node.0] = Some(operation);
    }

    fn insert_edges(
        &mut self,
        mut edges: impl Iterator<Item = (NodeId, NodeId)>,
    ) -> Result<(), GraphError> {
        let mut new = BTreeSet::new();
        if !edges.all(|edge| !self.edges.contains(&edge) && new.insert(edge)) {
            return Err(GraphError::RepeatedEdge);
        }
        self.back_edges.extend(new.iter().map(|&(earlier, later)| (later, earlier)));
        self.edges.extend(new);
        Ok(())
    }
}

fn paired_with(pairs: &BTreeSet<(NodeId, NodeId)>, first: NodeId) -> impl Iterator<Item = NodeId> {
    pairs.range((first, NodeId(0))..=(first, NodeId(usize::MAX))).map(|&(_, second)| second)
}

fn check_kind(node: NodeId, old: &Operation, new: &Operation) -> Result<(), GraphError> {
    if discriminant(&old.view()) == discriminant(&new.view()) {
        Ok(())
    } else {
        Err(GraphError::OtherKind(node.0))
    }
}
