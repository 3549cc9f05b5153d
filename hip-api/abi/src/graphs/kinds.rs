//! The kinds of node: each is added, read back, and changed in a graph or an instantiated one.

use std::sync::Arc;

use hip_api::{Event, Extent, Operation, OperationView, Pattern, Place};

use super::{Executable, GraphArg, GraphObject, KernelNode, NodeArg};
use crate::contexts::ContextArg;
use crate::copies::{Described3D, Direction, Driver3D};
use crate::devices::Context;
use crate::params::{Address, In, Out, require};
use crate::registration::Variable;
use crate::registry::{Handle, Handled, Ref};
use crate::shim::Call;
use crate::status::{Result, Status};
use crate::streams::HostFunction;
use crate::values::{Batch, BatchNode};

/// The C description of one kind of node.
pub trait NodeParams: Sized {
    fn make(self) -> Result<Operation>;

    /// Nothing, if the node's operation is of another kind.
    fn describe(operation: &Operation, node: &NodeArg) -> Option<Self>;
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
    fn make(self) -> Result<Operation> {
        let pattern = match self.element_bytes {
            1 => Pattern::U8(self.value as u8),
            2 => Pattern::U16(self.value as u16),
            4 => Pattern::U32(self.value),
            _ => return Err(Status::InvalidValue),
        };
        require(self.elements != 0 && self.height != 0)?;
        let extent = Extent {
            width: self.elements.saturating_mul(pattern.size()),
            height: self.height,
            depth: 1,
        };
        Operation::fill(Context::current()?, Place::pitched(self.to.0, self.pitch), pattern, extent)
            .map_err(|_| Status::InvalidValue)
    }

    fn describe(operation: &Operation, _: &NodeArg) -> Option<Self> {
        let OperationView::Fill { to, pattern, extent } = operation.view() else { return None };
        let value = match pattern {
            Pattern::U8(value) => value.into(),
            Pattern::U16(value) => value.into(),
            Pattern::U32(value) => value,
        };
        let (element_bytes, elements) = (pattern.size() as u32, extent.width / pattern.size());
        Some(Self {
            to: Address(to.address),
            element_bytes,
            height: extent.height,
            pitch: to.row_pitch,
            value,
            elements,
        })
    }
}

/// `HIP_MEMSET_NODE_PARAMS`, which the driver-style calls took in HIP 6.
#[repr(C)]
struct DriverFillNode {
    to: Address,
    pitch: usize,
    value: u32,
    element_bytes: u32,
    elements: usize,
    height: usize,
}

fn driver_fill(params: Out<FillNode>, call: Call) -> In<FillNode> {
    if call.major >= 7 {
        // SAFETY: the C caller passes the layout of its version.
        return In(unsafe { params.get() });
    }
    // SAFETY: likewise.
    let DriverFillNode { to, pitch, value, element_bytes, elements, height } =
        unsafe { params.cast().get() };
    In(FillNode { to, element_bytes, height, pitch, value, elements })
}

pub fn add_driver_fill(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    params: Out<FillNode>,
    call: Call,
) -> Result {
    add(out, graph, after, count, driver_fill(params, call))
}

pub fn set_instantiated_driver_fill(
    executable: Ref<Executable>,
    node: Handle,
    params: Out<FillNode>,
    call: Call,
) -> Result {
    set_instantiated(executable, node, driver_fill(params, call))
}

impl NodeParams for Described3D {
    fn make(self) -> Result<Operation> {
        Ok(self.transfer()?.operation(Context::current()?)?.noted(Arc::new(self)))
    }

    fn describe(operation: &Operation, _: &NodeArg) -> Option<Self> {
        let OperationView::Copy { to, from, extent } = operation.view() else { return None };
        Some(operation.note().copied().unwrap_or_else(|| Self::new(to, from, extent)))
    }
}

impl NodeParams for Driver3D<u64> {
    fn make(self) -> Result<Operation> {
        Ok(self.transfer()?.operation(Context::current()?)?.noted(Arc::new(self)))
    }

    fn describe(operation: &Operation, _: &NodeArg) -> Option<Self> {
        let OperationView::Copy { to, from, extent } = operation.view() else { return None };
        Some(operation.note().copied().unwrap_or_else(|| Self::new(to, from, extent)))
    }
}

pub fn add_driver_copy(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    params: In<Driver3D<u64>>,
    context: Handle,
) -> Result {
    ContextArg::find(context).map_err(|_| Status::InvalidValue)?;
    add(out, graph, after, count, params)
}

/// `hipHostNodeParams`.
#[repr(C)]
pub struct HostNode {
    function: HostFunction,
    data: Address,
}

impl NodeParams for HostNode {
    fn make(self) -> Result<Operation> {
        self.function.operation(self.data)
    }

    fn describe(operation: &Operation, _: &NodeArg) -> Option<Self> {
        HostFunction::of(operation).map(|(function, data)| Self { function, data })
    }
}

impl NodeParams for BatchNode {
    fn make(self) -> Result<Operation> {
        self.operation(Context::current()?)
    }

    fn describe(operation: &Operation, _: &NodeArg) -> Option<Self> {
        operation.note().map(Batch::described)
    }
}

pub fn add<P: NodeParams>(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    In(params): In<P>,
) -> Result {
    out.give(graph.add_node(params.make()?, after, count)?)
}

pub fn get<P: NodeParams>(node: NodeArg, out: Out<P>) -> Result {
    out.give(P::describe(&node.operation()?, &node).ok_or(Status::InvalidValue)?)
}

pub fn set<P: NodeParams>(node: NodeArg, In(params): In<P>) -> Result {
    node.replace(params.make()?)
}

pub fn set_instantiated<P: NodeParams>(
    executable: Ref<Executable>,
    node: Handle,
    In(params): In<P>,
) -> Result {
    executable.replace(node, params.make()?)
}

/// Defines the three handlers of a kind that C describes by loose arguments, from a function that makes its operation.
macro_rules! loose_kind {
    ($add:ident, $set:ident, $set_instantiated:ident = $make:ident($($argument:ident: $type:ty),+)) => {
        #[allow(clippy::too_many_arguments, reason = "HIP's signature")]
        pub fn $add(out: Out<Handle>, graph: GraphArg, after: Address, count: usize, $($argument: $type),+) -> Result {
            out.give(graph.add_node($make($($argument),+)?, after, count)?)
        }

        pub fn $set(node: NodeArg, $($argument: $type),+) -> Result {
            node.replace($make($($argument),+)?)
        }

        pub fn $set_instantiated(executable: Ref<Executable>, node: Handle, $($argument: $type),+) -> Result {
            executable.replace(node, $make($($argument),+)?)
        }
    };
}

fn linear(to: Address, from: Address, size: usize, direction: Direction) -> Result<Operation> {
    require(size != 0 && to != from).and(direction.check(to, from))?;
    Described3D::linear(to, from, size, direction).make()
}

fn to_symbol(
    to: Ref<Variable>,
    from: Address,
    size: usize,
    offset: usize,
    direction: Direction,
) -> Result<Operation> {
    linear(to.part(Context::current()?, size, offset)?, from, size, direction.to_device()?)
}

fn from_symbol(
    to: Address,
    from: Ref<Variable>,
    size: usize,
    offset: usize,
    direction: Direction,
) -> Result<Operation> {
    linear(to, from.part(Context::current()?, size, offset)?, size, direction.out_of_device()?)
}

fn of_event(event: Handle, make: fn(Arc<Event>) -> Operation) -> Result<Operation> {
    let found = Event::registry().get(event).map_err(|_| Status::InvalidValue)?;
    Ok(make(found.share()).labelled([event, 0]))
}

fn record(event: Handle) -> Result<Operation> {
    of_event(event, Operation::record)
}

fn wait(event: Handle) -> Result<Operation> {
    of_event(event, Operation::wait_for)
}

fn child(graph: Handle) -> Result<Operation> {
    let graph = GraphObject::registry().get(graph)?.with(|graph| Ok(graph.clone()))?;
    if graph.has_memory_nodes() {
        return Err(Status::NotSupported);
    }
    Ok(Operation::child(graph)?)
}

loose_kind! { add_linear_copy, set_linear_copy, set_instantiated_linear_copy = linear(to: Address, from: Address, size: usize, direction: Direction) }
loose_kind! {
    add_copy_to_symbol, set_copy_to_symbol, set_instantiated_copy_to_symbol =
    to_symbol(to: Ref<Variable>, from: Address, size: usize, offset: usize, direction: Direction)
}
loose_kind! {
    add_copy_from_symbol, set_copy_from_symbol, set_instantiated_copy_from_symbol =
    from_symbol(to: Address, from: Ref<Variable>, size: usize, offset: usize, direction: Direction)
}
loose_kind! { add_record, set_record, set_instantiated_record = record(event: Handle) }
loose_kind! { add_wait, set_wait, set_instantiated_wait = wait(event: Handle) }
loose_kind! { add_child, set_child, set_instantiated_child = child(graph: Handle) }

pub fn recorded_event(node: NodeArg, out: Out<Handle>) -> Result {
    give_event(node, out, RECORD)
}

pub fn awaited_event(node: NodeArg, out: Out<Handle>) -> Result {
    give_event(node, out, WAIT)
}

fn give_event(node: NodeArg, out: Out<Handle>, kind: u32) -> Result {
    let operation = node.operation()?;
    require(kind_of(&operation) == kind)?;
    out.give(operation.label()[0])
}

// `hipGraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
pub(super) const CHILD: u32 = 4;
const EMPTY: u32 = 5;
const WAIT: u32 = 6;
const RECORD: u32 = 7;
const SEMAPHORE_SIGNAL: u32 = 8;
const SEMAPHORE_WAIT: u32 = 9;
const ALLOCATE: u32 = 10;
const FREE: u32 = 11;
const BATCH: u32 = 14;

pub(super) fn kind_of(operation: &Operation) -> u32 {
    match operation.view() {
        OperationView::Launch { .. } => KERNEL,
        OperationView::Copy { .. } => COPY,
        OperationView::Fill { .. } => FILL,
        OperationView::Host => HOST,
        OperationView::Child(_) if operation.note::<Batch>().is_none() => CHILD,
        OperationView::Nothing => EMPTY,
        OperationView::WaitForEvent => WAIT,
        OperationView::RecordEvent => RECORD,
        OperationView::Allocate { .. } => ALLOCATE,
        OperationView::Free { .. } => FREE,
        OperationView::Child(_) | OperationView::Value => BATCH,
    }
}

pub fn kind(node: NodeArg, out: Out<u32>) -> Result {
    out.give(kind_of(&node.operation()?))
}

/// `hipGraphNodeParams`, up to its union of all kinds.
#[repr(C)]
pub struct AnyNode {
    kind: u32,
    reserved: [u32; 3],
}

/// `hipMemcpyNodeParams`.
#[repr(C)]
struct CopyNode {
    reserved: [u32; 4],
    copy: Described3D,
}

fn make_any(params: &Out<AnyNode>) -> Result<Operation> {
    // SAFETY: the C caller passes a kind, and the member of the union that goes with it.
    unsafe {
        match params.get().kind {
            KERNEL => params.next::<KernelNode>().get().make(),
            COPY => params.next::<CopyNode>().get().copy.make(),
            FILL => params.next::<FillNode>().get().make(),
            HOST => params.next::<HostNode>().get().make(),
            CHILD => child(params.next().get()),
            EMPTY => Ok(Operation::NOTHING),
            WAIT => wait(params.next().get()),
            RECORD => record(params.next().get()),
            SEMAPHORE_SIGNAL | SEMAPHORE_WAIT | ALLOCATE | FREE => Err(Status::NotSupported),
            _ => Err(Status::InvalidValue),
        }
    }
}

pub fn add_any(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    params: Out<AnyNode>,
) -> Result {
    // SAFETY: as in `make_any`.
    unsafe {
        match params.get().kind {
            ALLOCATE => super::add_allocation(out, graph, after, count, params.next()),
            FREE => super::add_free(out, graph, after, count, params.next().get()),
            _ => out.give(graph.add_node(make_any(&params)?, after, count)?),
        }
    }
}

pub fn set_any(node: NodeArg, params: Out<AnyNode>) -> Result {
    node.replace(make_any(&params)?)
}

pub fn set_instantiated_any(
    executable: Ref<Executable>,
    node: Handle,
    params: Out<AnyNode>,
) -> Result {
    executable.replace(node, make_any(&params)?)
}
