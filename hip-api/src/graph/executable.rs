//! Graphs that are ready to launch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Graph, GraphMemory, Keepsake, MAX_GRAPH_NESTING, NodeId, check_kind};
use crate::operation::Work;
use crate::{CaptureStatus, GraphError, Operation, Result, Stream};

/// A snapshot of a [`Graph`], for [`Stream::launch_graph`]. Its operations can be changed, but not its shape.
pub struct ExecutableGraph {
    /// In the order in which they run.
    steps: Box<[Step]>,
    places: BTreeMap<NodeId, usize>,
    keepsakes: Vec<Keepsake>,
    /// Whether a launch needs more than its commands to stay alive until it ends.
    has_possessions: bool,
    frees_on_launch: bool,
}

struct Step {
    operation: Operation,
    child: Option<Box<ExecutableGraph>>,
    is_enabled: bool,
    /// The places of its dependencies, sorted.
    after: Box<[usize]>,
}

impl Step {
    fn new(operation: Operation, after: Box<[usize]>, depth: usize) -> Result<Self> {
        let child = match &operation.work {
            Work::Child(graph) => Some(ExecutableGraph::new(graph, depth + 1)?.into()),
            _ => None,
        };
        Ok(Self { operation, child, is_enabled: true, after })
    }

    fn has_possessions(&self) -> bool {
        self.operation.graph_memory().is_some()
            || self.child.as_ref().is_some_and(|child| child.has_possessions)
    }

    /// Checks that `new`, which is `node` of its own graph, may take this step's place.
    fn accepts(&self, node: NodeId, new: &Self) -> Result<(), GraphError> {
        check_kind(node, &self.operation, &new.operation)?;
        if self.operation.copy_direction() != new.operation.copy_direction() {
            return Err(GraphError::OtherDirection(node.0));
        }
        match self.child.as_ref().zip(new.child.as_ref()) {
            Some((ours, theirs)) => {
                ours.accepts(theirs).map_err(|_| GraphError::OtherChild(node.0))
            }
            None => Ok(()),
        }
    }

    fn take(&mut self, new: Self) {
        self.operation = new.operation;
        if let Some((ours, theirs)) = self.child.as_mut().zip(new.child) {
            ours.take(*theirs);
        }
    }
}

impl ExecutableGraph {
    /// Puts the nodes in an order that honours every edge, earlier nodes first where it is free.
    pub(super) fn new(graph: &Graph, depth: usize) -> Result<Self> {
        if depth > MAX_GRAPH_NESTING {
            return Err(GraphError::TooDeep.into());
        }
        let mut unmet = vec![0usize; graph.next_node().0];
        graph.edges().for_each(|(_, later)| unmet[later.0] += 1);
        let (mut ready, mut steps, mut places) =
            (BTreeSet::from_iter(graph.roots()), Vec::new(), BTreeMap::new());
        while let Some(node) = ready.pop_first() {
            let mut after: Box<[_]> =
                graph.dependencies(node).map(|earlier| places[&earlier]).collect();
            after.sort_unstable();
            places.insert(node, steps.len());
            steps.push(Step::new(graph.operation(node)?.clone(), after, depth)?);
            for later in graph.dependents(node) {
                unmet[later.0] -= 1;
                if unmet[later.0] == 0 {
                    ready.insert(later);
                }
            }
        }
        if steps.len() != graph.nodes().len() {
            return Err(GraphError::Cycle.into());
        }
        let keepsakes = graph.keepsakes.clone();
        let has_possessions = !keepsakes.is_empty() || steps.iter().any(Step::has_possessions);
        Ok(Self { steps: steps.into(), places, keepsakes, has_possessions, frees_on_launch: false })
    }

    /// Lets a launch first free what the last one left allocated. Otherwise such a launch is an error.
    pub fn freeing_on_launch(self) -> Self {
        Self { frees_on_launch: true, ..self }
    }

    /// What a node of the instantiated graph does here.
    pub fn operation(&self, node: NodeId) -> Result<&Operation> {
        Ok(&self.steps[self.place(node)?].operation)
    }

    /// The instantiated graph of a [child](Operation::child) node.
    pub fn child_mut(&mut self, node: NodeId) -> Result<&mut Self> {
        Ok(self.steps[self.place(node)?]
            .child
            .as_deref_mut()
            .ok_or(GraphError::OtherKind(node.0))?)
    }

    /// Gives a node another operation for later launches. It has to be of the same kind, a copy has to go in the same
    /// direction, and a child has to have the same shape.
    pub fn replace(&mut self, node: NodeId, operation: Operation) -> Result {
        let (new, old) =
            (Step::new(operation, Box::default(), 0)?, &mut self.steps[self.place(node)?]);
        old.accepts(node, &new)?;
        self.has_possessions |= new.has_possessions();
        old.take(new);
        Ok(())
    }

    /// [Replaces](Self::replace) every operation by that of a graph with the same shape. On an error, none is replaced.
    pub fn update(&mut self, graph: &Graph) -> Result {
        let new = graph.instantiate()?;
        self.accepts(&new)?;
        self.take(new);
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

    fn accepts(&self, new: &Self) -> Result<(), GraphError> {
        if new.steps.len() != self.steps.len() {
            return Err(GraphError::OtherShape(None));
        }
        new.places.iter().try_for_each(|(&node, &place)| {
            let (ours, theirs) = (&self.steps[place], &new.steps[place]);
            ours.accepts(node, theirs)?;
            if ours.after == theirs.after {
                Ok(())
            } else {
                Err(GraphError::OtherShape(Some(node.0)))
            }
        })
    }

    fn take(&mut self, new: Self) {
        (self.keepsakes, self.has_possessions) = (new.keepsakes, new.has_possessions);
        self.steps.iter_mut().zip(new.steps).for_each(|(ours, theirs)| ours.take(theirs));
    }

    fn place(&self, node: NodeId) -> Result<usize, GraphError> {
        self.places.get(&node).copied().ok_or(GraphError::NoSuchNode(node.0))
    }

    /// Visits the enabled operations in their order, with those of each child in its place.
    fn for_each(&self, visit: &mut impl FnMut(&Operation) -> Result) -> Result {
        self.steps.iter().filter(|step| step.is_enabled).try_for_each(|step| match &step.child {
            Some(child) => child.for_each(visit),
            None => visit(&step.operation),
        })
    }

    fn all_keepsakes(&self) -> Vec<Keepsake> {
        let children = self.steps.iter().filter_map(|step| step.child.as_ref());
        children
            .flat_map(|child| child.all_keepsakes())
            .chain(self.keepsakes.iter().cloned())
            .collect()
    }

    /// The memory that a launch allocates or frees, after checking that it allocates none that is still allocated.
    fn memory(&self) -> Result<Vec<Arc<GraphMemory>>> {
        let mut found = HashMap::new();
        self.for_each(&mut |operation| {
            let Some(memory) = operation.graph_memory() else { return Ok(()) };
            let is_first = found.insert(memory.address(), memory.clone()).is_none();
            let allocates = matches!(operation.work, Work::Allocate(..));
            match is_first && allocates && memory.is_allocated() && !self.frees_on_launch {
                true => Err(GraphError::StillAllocated(memory.address()).into()),
                false => Ok(()),
            }
        })?;
        Ok(found.into_values().collect())
    }
}

impl Stream {
    /// Queues all of a graph's work. The host waits only for copies to pageable memory. In a capture, the work becomes
    /// part of that.
    ///
    /// # Safety
    /// All memory that the graph touches is valid, and the host keeps off it, until it has run.
    pub unsafe fn launch_graph(&self, graph: &ExecutableGraph) -> Result {
        if self.capture_status() != CaptureStatus::None {
            // SAFETY: nothing runs.
            return graph.for_each(&mut |operation| unsafe { self.enqueue(operation.clone()) });
        }
        let possessions = graph
            .has_possessions
            .then(|| graph.memory().map(|memory| (memory, graph.all_keepsakes())))
            .transpose()?;
        // SAFETY: the caller makes the same promises.
        let outcome =
            graph.for_each(&mut |operation| unsafe { self.submit_anywhere(operation.clone()) });
        outcome.and(possessions.map_or(Ok(()), |possessions| self.keep_until_now(possessions)))
    }
}
