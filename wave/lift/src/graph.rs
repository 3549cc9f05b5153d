//! The control-flow graph of a kernel together with all that it may call.
//!
//! A direct call gets its own copy of the callee, so that the passes see through it. Recursion, calls through pointers
//! and calls past the inlining budget use one shared copy. Those jump through the *dispatcher*, a switch over every
//! function entry and return place that may be meant. The stack stays where the code keeps it, in private memory.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wave_decode::{Operand, Regs};

use crate::routine::{BasicBlock, Exit, Routine, Target};
use crate::targets::address_taken_functions;
use crate::{MAX_INSTRUCTIONS, Program, Reason};

/// Calls are inlined while the kernel has fewer instructions than this.
const INLINING_BUDGET: usize = 50_000;

/// Where compiled functions get their return address.
const USUAL_LINK: Operand = Operand::Scalar(Regs { first: 30, count: 2 });

/// A basic block in one copy of a routine, or the dispatcher.
pub(crate) type Node = usize;

/// One copy of a routine.
struct Instance {
    entry: u32,
    routine: Rc<Routine>,
    /// The node of its first block; the others follow.
    first: Node,
    /// The instance that it is inlined in and the node that it returns to, unless it is shared or the kernel.
    caller: Option<(usize, Node)>,
    /// Whether it was only added because its address is taken, or is called by one that was.
    speculative: bool,
}

impl Instance {
    fn node_at(&self, offset: u32) -> Node {
        self.first + self.routine.block_at(offset)
    }
}

pub(crate) struct Graph {
    instances: Vec<Instance>,
    /// Where each node may go, in the order that its exit gives.
    pub(crate) successors: Vec<Vec<Node>>,
    /// The dispatcher's cases: an address, as a distance from the code object's, and what it means.
    pub(crate) dispatch: BTreeMap<u64, Node>,
    pub(crate) entry: Node,
    pub(crate) calls_pointers: bool,
}

impl Graph {
    pub(crate) const DISPATCHER: Node = 0;

    /// What a call leaves as the address of `node`. It is odd, and so no real address.
    pub(crate) fn return_address(node: Node) -> u64 {
        2 * node as u64 + 1
    }

    pub(crate) fn new(program: &Program<'_>) -> Result<Graph, Reason> {
        let graph = Graph {
            instances: Vec::new(),
            successors: vec![Vec::new()],
            dispatch: BTreeMap::new(),
            entry: 0,
            calls_pointers: false,
        };
        let mut linker = Linker {
            program,
            graph,
            routines: <_>::default(),
            shared: <_>::default(),
            size: 0,
            pending: VecDeque::new(),
            has_unknown_target: false,
        };
        linker.graph.entry = linker.instantiate(program.entry, None, None, false)?;
        linker.link_pending()?;
        if linker.has_unknown_target {
            let own =
                address_taken_functions(&program.text, program.source.function_pointers, true);
            for entry in own.into_iter().chain(program.text.library_functions()) {
                let node = linker.shared_copy(entry, USUAL_LINK, true)?;
                linker.graph.dispatch.insert(program.text.distance(entry), node);
            }
            linker.link_pending()?;
        }
        let mut graph = Graph { calls_pointers: linker.has_unknown_target, ..linker.graph };
        graph.successors[Graph::DISPATCHER] = graph.dispatch.values().copied().collect();
        Ok(graph)
    }

    fn instance_of(&self, node: Node) -> &Instance {
        &self.instances[self.instances.partition_point(|instance| instance.first <= node) - 1]
    }

    /// The start and code of `node`, which is not the dispatcher.
    pub(crate) fn code(&self, node: Node) -> &(u32, BasicBlock) {
        let instance = self.instance_of(node);
        &instance.routine.blocks[node - instance.first]
    }

    /// The node at `offset` in the same copy as `node`.
    pub(crate) fn neighbour(&self, node: Node, offset: u32) -> Node {
        self.instance_of(node).node_at(offset)
    }

    /// Whether nothing shows that the kernel really calls the function that `node` is in.
    pub(crate) fn is_speculative(&self, node: Node) -> bool {
        node == Graph::DISPATCHER || self.instance_of(node).speculative
    }
}

struct Linker<'a> {
    program: &'a Program<'a>,
    graph: Graph,
    routines: FxHashMap<u32, Rc<Routine>>,
    /// The entry node of each routine's shared copy.
    shared: FxHashMap<u32, Node>,
    size: usize,
    /// Instances whose nodes lack their successors.
    pending: VecDeque<usize>,
    has_unknown_target: bool,
}

impl Linker<'_> {
    /// Adds a copy of the routine at `entry`, and gives its entry node.
    fn instantiate(
        &mut self,
        entry: u32,
        link: Option<Operand>,
        caller: Option<(usize, Node)>,
        speculative: bool,
    ) -> Result<Node, Reason> {
        let routine = self
            .routines
            .entry(entry)
            .or_insert_with(|| Rc::new(Routine::read(self.program, entry, link)))
            .clone();
        self.size += routine.size;
        if self.size > MAX_INSTRUCTIONS {
            return Err(Reason::TooLarge);
        }
        let first = self.graph.successors.len();
        self.graph.successors.resize(first + routine.blocks.len(), Vec::new());
        self.pending.push_back(self.graph.instances.len());
        let instance = Instance { entry, routine, first, caller, speculative };
        let node = instance.node_at(entry);
        self.graph.instances.push(instance);
        Ok(node)
    }

    fn shared_copy(
        &mut self,
        entry: u32,
        link: Operand,
        speculative: bool,
    ) -> Result<Node, Reason> {
        if let Some(&node) = self.shared.get(&entry) {
            return Ok(node);
        }
        let node = self.instantiate(entry, Some(link), None, speculative)?;
        self.shared.insert(entry, node);
        Ok(node)
    }

    fn link_pending(&mut self) -> Result<(), Reason> {
        while let Some(index) = self.pending.pop_front() {
            let (routine, first) =
                (self.graph.instances[index].routine.clone(), self.graph.instances[index].first);
            for (node, (_, block)) in (first..).zip(&routine.blocks) {
                self.graph.successors[node] = self.link(index, &block.exit)?;
            }
        }
        Ok(())
    }

    fn link(&mut self, index: usize, exit: &Exit) -> Result<Vec<Node>, Reason> {
        let instance = &self.graph.instances[index];
        let (returns_to, speculative) =
            (instance.caller.map(|caller| caller.1), instance.speculative);
        Ok(match *exit {
            Exit::Goto(next) | Exit::Jump(_, Target::Code(next)) => vec![instance.node_at(next)],
            Exit::Branch(_, places) => places.map(|place| instance.node_at(place)).into(),
            Exit::Jump(_, Target::Caller) => vec![returns_to.unwrap_or(Graph::DISPATCHER)],
            Exit::Jump(_, Target::Unknown | Target::Chosen) => vec![self.anywhere(returns_to)],
            Exit::Call { target: Target::Code(entry), next, link, .. } => {
                let next = instance.node_at(next);
                let instances = &self.graph.instances;
                let mut callers = std::iter::successors(Some(instance), |inner| {
                    Some(&instances[inner.caller?.0])
                });
                // What is only there because its address is taken may never run.
                if !speculative
                    && self.size < INLINING_BUDGET
                    && callers.all(|caller| caller.entry != entry)
                {
                    vec![self.instantiate(entry, Some(link), Some((index, next)), speculative)?]
                } else {
                    self.graph.dispatch.insert(Graph::return_address(next), next);
                    vec![self.shared_copy(entry, link, speculative)?]
                }
            }
            Exit::Call { target: Target::Chosen, next, link, .. } => {
                let (next, routine) = (instance.node_at(next), instance.routine.clone());
                self.graph.dispatch.insert(Graph::return_address(next), next);
                for &entry in
                    routine.choices.iter().filter(|&&entry| self.program.text.holds_code_at(entry))
                {
                    let node = self.shared_copy(entry, link, true)?;
                    self.graph.dispatch.insert(self.program.text.distance(entry), node);
                }
                vec![Graph::DISPATCHER]
            }
            Exit::Call { next, .. } => vec![self.anywhere(Some(instance.node_at(next)))],
            Exit::End | Exit::Abort | Exit::Nowhere | Exit::Invalid(_) => Vec::new(),
        })
    }

    /// The way to an unknown function, which may return to `returns_to`.
    fn anywhere(&mut self, returns_to: Option<Node>) -> Node {
        self.has_unknown_target = true;
        self.graph.dispatch.extend(returns_to.map(|node| (Graph::return_address(node), node)));
        Graph::DISPATCHER
    }
}
