//! Graphs, and the capture of streams into them. A node's handle is its graph's plus its number.

use hip_api::{
    CaptureMode, CaptureStatus, ExecutableGraph, Extent, Graph, NodeId, Operation, Pattern, Place,
};
use parking_lot::Mutex;

use crate::copies::Direction;
use crate::devices::Context;
use crate::kernels::Kernel;
use crate::launches::{self, Passed};
use crate::params::{Address, Dim3, In, Out, require};
use crate::registry::{Handle, Handled, PART_BITS, Ref, handled};
use crate::shim::{Call, Param};
use crate::status::{Result, Status};
use crate::streams::{HostFunction, StreamArg};

/// The most nodes that handles can tell apart in one graph.
const MAX_NODES: usize = (1 << PART_BITS) - 1;

handled!(Mutex<Graph>, InvalidValue);
handled!(ExecutableGraph, InvalidValue, cached);

/// A `hipGraph_t` argument.
pub struct GraphArg {
    handle: Handle,
    graph: Ref<Mutex<Graph>>,
}

impl Param for GraphArg {
    type C = Handle;

    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        Ok(Self { handle, graph: Mutex::registry().get(handle)? })
    }
}

impl GraphArg {
    fn handle_of(&self, node: NodeId) -> Handle {
        self.handle + 1 + node.0 as Handle
    }

    /// Reads an array of node handles. One of another graph gets a number that this one lacks.
    fn nodes(&self, handles: Address, count: usize) -> Result<Vec<NodeId>> {
        // SAFETY: the C caller passes `count` handles.
        let handles = unsafe { handles.slice::<Handle>(count) }?;
        Ok(handles.iter().map(|node| NodeId(node.wrapping_sub(self.handle + 1) as usize)).collect())
    }

    fn add(&self, operation: Operation, after: Address, count: usize) -> Result<Handle> {
        let mut graph = self.graph.lock();
        if graph.nodes().len() == MAX_NODES {
            return Err(Status::OutOfMemory);
        }
        Ok(self.handle_of(graph.add(operation, &self.nodes(after, count)?)?))
    }
}

pub fn create(out: Out<Handle>, flags: u32) -> Result {
    require(flags == 0)?;
    out.give(Mutex::registry().add(Mutex::new(Graph::default())))
}

pub fn destroy(handle: Handle) -> Result {
    require(handle != 0)?;
    Mutex::<Graph>::registry().remove(handle).map(drop).map_err(|_| Status::IllegalState)
}

pub fn nodes(graph: GraphArg, out: Option<Out<Handle>>, count: Out<usize>) -> Result {
    let nodes = graph.graph.lock().nodes();
    let Some(out) = out else { return count.give(nodes.len()) };
    // SAFETY: with an array, the count comes in as its length.
    let room = unsafe { count.get() };
    count.set(room.min(nodes.len()));
    let handles = nodes.map(|node| graph.handle_of(node)).chain(std::iter::repeat(0));
    // SAFETY: that many fit.
    unsafe { out.set_each(handles.take(room)) };
    Ok(())
}

pub fn add_edges(graph: GraphArg, earlier: Address, later: Address, count: usize) -> Result {
    let edges = graph.nodes(earlier, count)?.into_iter().zip(graph.nodes(later, count)?);
    Ok(graph.graph.lock().add_edges(&edges.collect::<Vec<_>>())?)
}

/// The C description of one kind of node.
pub trait NodeParams {
    fn operation(self) -> Result<Operation>;
}

/// `hipKernelNodeParams`.
#[repr(C)]
pub struct KernelNode {
    block: Dim3,
    extra: Address,
    kernel: Handle,
    grid: Dim3,
    pointers: Address,
    shared_bytes: u32,
}

impl NodeParams for KernelNode {
    fn operation(self) -> Result<Operation> {
        let Self { block, extra, kernel, grid, pointers, shared_bytes } = self;
        let kernel = Kernel::registry().get(kernel)?;
        let shape = launches::blocks(grid, block, shared_bytes as usize);
        Passed { pointers, extra }.operation(kernel.on(Context::current()?)?, shape)
    }
}

/// `hipMemsetParams`.
#[repr(C)]
pub struct FillNode {
    to: Address,
    element_bytes: u32,
    height: usize,
    pitch: usize,
    value: u32,
    elements: usize,
}

impl NodeParams for FillNode {
    fn operation(self) -> Result<Operation> {
        let pattern = match self.element_bytes {
            1 => Pattern::U8(self.value as u8),
            2 => Pattern::U16(self.value as u16),
            4 => Pattern::U32(self.value),
            _ => return Err(Status::InvalidValue),
        };
        let width = self.elements.saturating_mul(self.element_bytes as usize);
        let extent = Extent { width, height: self.height, depth: 1 };
        let to = Place::pitched(self.to.0, self.pitch);
        Ok(Operation::fill(Context::current()?, to, pattern, extent)?)
    }
}

/// `hipHostNodeParams`.
#[repr(C)]
pub struct HostNode {
    function: HostFunction,
    data: Address,
}

impl NodeParams for HostNode {
    fn operation(self) -> Result<Operation> {
        self.function.operation(self.data)
    }
}

pub fn add<P: NodeParams>(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    In(params): In<P>,
) -> Result {
    out.give(graph.add(params.operation()?, after, count)?)
}

pub fn add_empty(out: Out<Handle>, graph: GraphArg, after: Address, count: usize) -> Result {
    out.give(graph.add(Operation::NOTHING, after, count)?)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn add_linear_copy(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    to: Address,
    from: Address,
    size: usize,
    direction: Direction,
) -> Result {
    let (to, from) = (Place::linear(to.0), Place::linear(from.0));
    let copy = direction.copy(Context::current()?, to, from, Extent::linear(size))?;
    out.give(graph.add(copy, after, count)?)
}

/// The further arguments of both C forms concern only kinds of node that cannot be added.
pub fn instantiate(out: Out<Handle>, graph: GraphArg) -> Result {
    let executable = graph.graph.lock().instantiate()?;
    out.give(ExecutableGraph::registry().add(executable))
}

pub fn destroy_executable(handle: Handle) -> Result {
    ExecutableGraph::registry().remove(handle).map(drop)
}

pub fn launch(graph: Ref<ExecutableGraph>, stream: StreamArg) -> Result {
    // SAFETY: the program keeps the graph's memory valid.
    Ok(unsafe { stream.launch_graph(&graph) }?)
}

pub fn begin_capture(stream: StreamArg, mode: u32) -> Result {
    let modes = [CaptureMode::OneThread, CaptureMode::OneThread, CaptureMode::Relaxed];
    Ok(stream.begin_capture(*modes.get(mode as usize).ok_or(Status::InvalidValue)?)?)
}

pub fn end_capture(stream: StreamArg, out: Out<Handle>) -> Result {
    out.set(0);
    out.give(Mutex::registry().add(Mutex::new(stream.end_capture()?)))
}

pub fn capture_status(stream: StreamArg, out: Out<u32>) -> Result {
    capture_info(stream, out, None)
}

pub fn capture_info(stream: StreamArg, status: Out<u32>, id: Option<Out<u64>>) -> Result {
    status.give(match stream.capture_status() {
        CaptureStatus::None => 0,
        CaptureStatus::Active(capture) => {
            Out::offer(id, capture);
            1
        }
        CaptureStatus::Invalidated => 2,
    })
}
