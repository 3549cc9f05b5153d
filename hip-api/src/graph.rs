//! Graphs: operations with dependencies, built once and launched many times.
//!
//! A node is any [`Operation`], so whatever a stream can run, a graph can hold.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use crate::{GraphError, Operation, Result};

/// A node's place in its graph: nodes are numbered from 0 as they are added, and no number is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// Operations, and which must finish before which.
#[derive(Clone, Default)]
pub struct Graph {
    /// A node that was removed leaves a gap.
    operations: Vec<Option<Operation>>,
    /// Pairs of an earlier and a later node.
    edges: BTreeSet<(NodeId, NodeId)>,
    /// The same pairs, with the later node first.
    back_edges: BTreeSet<(NodeId, NodeId)>,
}

/// A snapshot of a [`Graph`], for [`Stream::launch_graph`](crate::Stream::launch_graph). Its operations can be
/// changed, but not its shape.
pub struct ExecutableGraph {
    /// In the order in which they run.
    steps: Box<[Step]>,
    places: BTreeMap<NodeId, usize>,
}

struct Step {
    operation: Operation,
    is_enabled: bool,
    /// The places of its dependencies, sorted.
    after: Box<[usize]>,
}

impl Graph {
    /// Adds a node that runs after each of `dependencies`.
    pub fn add(&mut self, operation: Operation, dependencies: &[NodeId]) -> Result<NodeId> {
        dependencies.iter().try_for_each(|&node| self.operation(node).map(drop))?;
        let node = self.next_node();
        self.insert_edges(dependencies.iter().map(|&earlier| (earlier, node)))?;
        self.operations.push(Some(operation));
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
        self.operations[node.0] = Some(operation);
        Ok(())
    }

    /// Makes the second node of each pair run after the first. On an error, none is added.
    pub fn add_edges(&mut self, edges: &[(NodeId, NodeId)]) -> Result {
        edges.iter().try_for_each(|&(earlier, later)| {
            self.operation(earlier).and(self.operation(later)).map(drop)
        })?;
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

    /// Puts the nodes in an order that honours every edge, earlier nodes first where it is free.
    pub fn instantiate(&self) -> Result<ExecutableGraph> {
        let mut unmet = vec![0usize; self.operations.len()];
        for (_, later) in &self.edges {
            unmet[later.0] += 1;
        }
        let (mut ready, mut steps, mut places) =
            (BTreeSet::from_iter(self.roots()), Vec::new(), BTreeMap::new());
        while let Some(node) = ready.pop_first() {
            let mut after: Box<[_]> =
                self.dependencies(node).map(|earlier| places[&earlier]).collect();
            after.sort_unstable();
            places.insert(node, steps.len());
            steps.push(Step { operation: self.operation(node)?.clone(), is_enabled: true, after });
            for later in self.dependents(node) {
                unmet[later.0] -= 1;
                if unmet[later.0] == 0 {
                    ready.insert(later);
                }
            }
        }
        match steps.len() == self.nodes().len() {
            true => Ok(ExecutableGraph { steps: steps.into(), places }),
            false => Err(GraphError::Cycle.into()),
        }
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

impl ExecutableGraph {
    /// What a node of the instantiated graph does here.
    pub fn operation(&self, node: NodeId) -> Result<&Operation> {
        Ok(&self.steps[self.place(node)?].operation)
    }

    /// Gives a node another operation of the same kind, for later launches.
    pub fn replace(&mut self, node: NodeId, operation: Operation) -> Result {
        check_kind(node, self.operation(node)?, &operation)?;
        self.steps[self.place(node)?].operation = operation;
        Ok(())
    }

    /// Takes the operations of a graph that has the same shape. On an error, none is taken.
    pub fn update(&mut self, graph: &Graph) -> Result {
        let new = graph.instantiate()?;
        if new.steps.len() != self.steps.len() {
            return Err(GraphError::OtherShape(None).into());
        }
        for (&node, &place) in &new.places {
            let (ours, theirs) = (&self.steps[place], &new.steps[place]);
            check_kind(node, &ours.operation, &theirs.operation)?;
            if ours.after != theirs.after {
                return Err(GraphError::OtherShape(Some(node.0)).into());
            }
        }
        self.steps
            .iter_mut()
            .zip(new.steps)
            .for_each(|(ours, theirs)| ours.operation = theirs.operation);
        Ok(())
    }

    /// Whether launches run this node.
    pub fn is_enabled(&self, node: NodeId) -> Result<bool> {
        Ok(self.steps[self.place(node)?].is_enabled)
    }

    /// Makes later launches run this node, or pass over it.
    pub fn set_enabled(&mut self, node: NodeId, is_enabled: bool) -> Result {
        self.steps[self.place(node)?].is_enabled = is_enabled;
        Ok(())
    }

    pub(crate) fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.steps.iter().filter(|step| step.is_enabled).map(|step| &step.operation)
    }

    fn place(&self, node: NodeId) -> Result<usize, GraphError> {
        self.places.get(&node).copied().ok_or(GraphError::NoSuchNode(node.0))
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
