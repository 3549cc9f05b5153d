//! Memory that graphs allocate and free.
//!
//! A node has to know its address from the start, so the memory is taken when the node is made. Launches only decide
//! when it counts as allocated. It goes back once it does not, and no graph or launch names it any more.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Graph, NodeId};
use crate::block::Block;
use crate::operation::Work;
use crate::{
    AllocationKind, Device, GraphError, MemoryError, MemoryKind, Operation, PoolUsage, Result,
};

pub(crate) struct GraphMemory {
    /// By the time that it is dropped it is not allocated, and every launch that named it has ended.
    block: Block,
    /// Whether the last node that was made for it allocates it.
    lacks_free_node: AtomicBool,
}

/// All the graph memory of one device.
#[derive(Default)]
pub(crate) struct GraphHeap(Mutex<Heap>);

#[derive(Default)]
struct Heap {
    all: HashMap<u64, Weak<GraphMemory>>,
    /// With the size that was asked for.
    allocated: HashMap<u64, (Arc<GraphMemory>, u64)>,
    now: PoolUsage,
    peak: PoolUsage,
}

impl GraphMemory {
    fn new(device: &Device, size: usize) -> Result<Arc<Self>> {
        let block = Block::new(device, MemoryKind::Device, size, AllocationKind::Graph)?;
        let memory = Arc::new(Self { block, lacks_free_node: true.into() });
        memory.heap().all.insert(memory.address(), Arc::downgrade(&memory));
        Ok(memory)
    }

    /// The graph memory that starts at `address`, on any device of the runtime that `device` is of.
    pub fn find(device: &Device, address: u64) -> Result<Arc<Self>> {
        let owner = device
            .shared()
            .allocations
            .find(address)
            .and_then(|block| device.siblings().find(|owner| owner.ordinal() == block.device));
        let found =
            owner.and_then(|owner| owner.graph_heap().0.lock().all.get(&address)?.upgrade());
        Ok(found.ok_or(MemoryError::NotAllocated(address))?)
    }

    pub fn address(&self) -> u64 {
        self.block.start
    }

    pub fn is_allocated(&self) -> bool {
        self.heap().allocated.contains_key(&self.address())
    }

    pub fn allocate(self: &Arc<Self>, size: usize) {
        let Heap { allocated, now, peak, .. } = &mut *self.heap();
        let before = allocated.insert(self.address(), (self.clone(), size as u64));
        now.used = now.used + size as u64 - before.map_or(0, |(_, size)| size);
        now.reserved = now.reserved.max(now.used);
        *peak = peak.max(*now);
    }

    pub fn free(self: &Arc<Self>) -> Result {
        let heap = &mut *self.heap();
        let (_, size) = heap
            .allocated
            .remove(&self.address())
            .ok_or(MemoryError::NotAllocated(self.address()))?;
        heap.now.used -= size;
        Ok(())
    }

    fn heap(&self) -> parking_lot::MutexGuard<'_, Heap> {
        self.block.device.graph_heap().0.lock()
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        self.heap().all.remove(&self.address());
    }
}

impl GraphHeap {
    /// Frees all that is allocated.
    pub fn clear(&self) {
        let mut heap = self.0.lock();
        let allocated = std::mem::take(&mut heap.allocated);
        heap.now = PoolUsage::default();
        drop(heap);
        drop(allocated);
    }
}

impl Device {
    /// What launches of graphs have allocated, and as reserved the most since the last [trim](Self::trim_graph_memory).
    pub fn graph_memory_usage(&self) -> PoolUsage {
        self.graph_heap().0.lock().now
    }

    /// The most that [`graph_memory_usage`](Self::graph_memory_usage) has been.
    pub fn graph_memory_peak(&self) -> PoolUsage {
        self.graph_heap().0.lock().peak
    }

    /// Replaces the [`graph_memory_peak`](Self::graph_memory_peak), to measure afresh.
    pub fn set_graph_memory_peak(&self, peak: PoolUsage) {
        self.graph_heap().0.lock().peak = peak;
    }

    /// Counts no more graph memory as reserved than is allocated.
    pub fn trim_graph_memory(&self) {
        let now = &mut self.graph_heap().0.lock().now;
        now.reserved = now.used;
    }
}

impl Graph {
    /// Adds a node that allocates `size` bytes, and gives their address too. That is the same in every launch. The
    /// memory lasts until a [free node](Self::add_free), [`Stream::free`](crate::Stream::free) or
    /// [`Runtime::free`](crate::Runtime::free).
    pub fn add_allocation(
        &mut self,
        device: &Device,
        size: usize,
        dependencies: &[NodeId],
    ) -> Result<(NodeId, u64)> {
        let memory = self
            .freed_before(dependencies, device, size)
            .map_or_else(|| GraphMemory::new(device, size), Ok)?;
        let node = self.add(Operation::new(Work::Allocate(memory.clone(), size)), dependencies)?;
        memory.lacks_free_node.store(true, Relaxed);
        Ok((node, memory.address()))
    }

    /// Adds a node that frees what an [allocation node](Self::add_allocation) of any graph allocates. There can be one.
    pub fn add_free(
        &mut self,
        device: &Device,
        address: u64,
        dependencies: &[NodeId],
    ) -> Result<NodeId> {
        let memory = GraphMemory::find(device, address)?;
        if !memory.lacks_free_node.load(Relaxed) {
            return Err(GraphError::FreedTwice(address).into());
        }
        let node = self.add(Operation::new(Work::Free(memory.clone())), dependencies)?;
        memory.lacks_free_node.store(false, Relaxed);
        Ok(node)
    }

    /// Whether any node allocates or frees memory.
    pub fn has_memory_nodes(&self) -> bool {
        self.operations.iter().flatten().any(|operation| operation.graph_memory().is_some())
    }

    /// The smallest large enough memory that this graph allocated, and freed for the last time before `nodes`.
    fn freed_before(
        &self,
        nodes: &[NodeId],
        device: &Device,
        size: usize,
    ) -> Option<Arc<GraphMemory>> {
        /// Keeps the time to add a node from growing with the graph.
        const MAX_SEARCHED: usize = 1024;
        let (mut ancestors, mut seen) =
            (BTreeSet::from_iter(nodes.iter().copied()), HashSet::new());
        let (mut freed, mut found) = (HashSet::new(), Vec::new());
        for (number, operation) in self.operations.iter().enumerate().rev().take(MAX_SEARCHED) {
            let is_ancestor = ancestors.remove(&NodeId(number));
            if is_ancestor {
                ancestors.extend(self.dependencies(NodeId(number)));
            }
            match operation.as_ref().map(|operation| &operation.work) {
                Some(Work::Free(memory)) if seen.insert(memory.address()) && is_ancestor => {
                    freed.extend([memory.address()]);
                }
                Some(Work::Allocate(memory, _))
                    if !seen.insert(memory.address()) && freed.remove(&memory.address()) =>
                {
                    found.push(memory)
                }
                _ => {}
            }
        }
        found.retain(|memory| {
            memory.block.device.id() == device.id() && (1..=memory.block.size).contains(&size)
        });
        found.into_iter().min_by_key(|memory| memory.block.size).cloned()
    }
}
