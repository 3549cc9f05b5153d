//! Graphs: operations with dependencies, built once and launched many times.
//!
//! A node is any [`Operation`], so whatever a stream can run, a graph can hold.

use std::collections::BTreeSet;

use crate::{GraphError, Operation, Result};

/// A node's place in its graph: nodes are numbered from 0 as they are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// Operations, and which must finish before which.
#[derive(Clone, Default)]
pub struct Graph {
    operations: Vec<Operation>,
    /// Pairs of an earlier and a later node.
    edges: BTreeSet<(NodeId, NodeId)>,
}

/// A snapshot of a [`Graph`], for [`Stream::launch_graph`](crate::Stream::launch_graph).
pub struct ExecutableGraph(Box<[Operation]>);

impl Graph {
    /// Adds a node that runs after each of `dependencies`.
    pub fn add(&mut self, operation: Operation, dependencies: &[NodeId]) -> Result<NodeId> {
        dependencies.iter().try_for_each(|&node| self.check(node))?;
        let node = NodeId(self.operations.len());
        self.insert_edges(dependencies.iter().map(|&earlier| (earlier, node)))?;
        self.operations.push(operation);
        Ok(node)
    }

    /// Makes the second node of each pair run after the first. On an error, none is added.
    pub fn add_edges(&mut self, edges: &[(NodeId, NodeId)]) -> Result {
        edges
            .iter()
            .try_for_each(|&(earlier, later)| self.check(earlier).and(self.check(later)))?;
        Ok(self.insert_edges(edges.iter().copied())?)
    }

    /// All nodes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.operations.len()).map(NodeId)
    }

    /// The nodes that no other depends on.
    pub fn leaves(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(|&node| self.dependents(node).next().is_none())
    }

    /// Puts the nodes in an order that honours every edge, earlier nodes first where it is free.
    pub fn instantiate(&self) -> Result<ExecutableGraph> {
        let mut unmet = vec![0usize; self.operations.len()];
        for (_, later) in &self.edges {
            unmet[later.0] += 1;
        }
        let mut ready: BTreeSet<_> = self.nodes().filter(|node| unmet[node.0] == 0).collect();
        let mut ordered = Vec::with_capacity(unmet.len());
        while let Some(node) = ready.pop_first() {
            ordered.push(self.operations[node.0].clone());
            for later in self.dependents(node) {
                unmet[later.0] -= 1;
                if unmet[later.0] == 0 {
                    ready.insert(later);
                }
            }
        }
        match ordered.len() == unmet.len() {
            true => Ok(ExecutableGraph(ordered.into())),
            false => Err(GraphError::Cycle.into()),
        }
    }

    fn dependents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.edges.range((node, NodeId(0))..=(node, NodeId(usize::MAX))).map(|&(_, later)| later)
    }

    fn check(&self, node: NodeId) -> Result<(), GraphError> {
        self.operations.get(node.0).map(drop).ok_or(GraphError::NoSuchNode(node.0))
    }

    fn insert_edges(
        &mut self,
        mut edges: impl Iterator<Item = (NodeId, NodeId)>,
    ) -> Result<(), GraphError> {
        let mut new = BTreeSet::new();
        if !edges.all(|edge| !self.edges.contains(&edge) && new.insert(edge)) {
            return Err(GraphError::RepeatedEdge);
        }
        self.edges.extend(new);
        Ok(())
    }
}

impl ExecutableGraph {
    pub(crate) fn operations(&self) -> &[Operation] {
        &self.0
    }
}
