//! The kinds of node: each is added, read back, and changed in a graph or an instantiated one.

use hip_api::{Event, Extent, Operation, OperationView, Pattern, Place};

use super::{Executable, GraphArg, NodeArg};
use crate::copies::{Described3D, Direction};
use crate::devices::Context;
use crate::kernels::Kernel;
use crate::launches::{self, Passed};
use crate::params::{Address, Dim3, In, Out, require};
use crate::registration::Variable;
use crate::registry::{Handle, Handled, Ref};
use crate::status::{Result, Status};
use crate::streams::HostFunction;

/// What has to be kept beside a node's operation, for reading it back.
pub enum Note {
    /// A copy of a kernel's arguments, which the program may write to, and a pointer to each.
    Arguments { bytes: Box<[u128]>, pointers: Box<[u64]> },
    /// A copy as the program described it.
    Copy(Box<Described3D>),
}

impl Note {
    pub(super) fn for_clone(&self) -> Option<Self> {
        if let Self::Copy(described) = self { Some(Self::Copy(described.clone())) } else { None }
    }
}

pub(super) type Made = (Operation, Option<Note>);

/// The C description of one kind of node.
pub trait NodeParams: Sized {
    fn make(self) -> Result<Made>;

    /// Nothing, if the operation is of another kind.
    fn describe(operation: &Operation, note: &mut Option<Note>) -> Option<Self>;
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
    fn make(self) -> Result<Made> {
        let Self { block, extra, kernel, grid, pointers, shared_bytes } = self;
        let shape = launches::blocks(grid, block, shared_bytes as usize);
        let kernel = Kernel::registry().get(kernel)?;
        Ok((Passed { pointers, extra }.operation(&kernel, Context::current()?, shape)?, None))
    }

    fn describe(operation: &Operation, note: &mut Option<Note>) -> Option<Self> {
        let OperationView::Launch { kernel, grid, block, shared_bytes, arguments } =
            operation.view()
        else {
            return None;
        };
        let copy_arguments = || {
            let mut bytes =
                vec![0u128; arguments.len().div_ceil(size_of::<u128>())].into_boxed_slice();
            bytemuck::cast_slice_mut(&mut bytes)[..arguments.len()].copy_from_slice(arguments);
            let start = bytes.as_mut_ptr().expose_provenance() as u64;
            let pointers = kernel
                .metadata()
                .arguments
                .iter()
                .map(|argument| start + u64::from(argument.offset))
                .collect();
            Note::Arguments { bytes, pointers }
        };
        let Note::Arguments { pointers, .. } = note.get_or_insert_with(copy_arguments) else {
            return None;
        };
        let (pointers, [kernel, _]) =
            (Address(pointers.as_mut_ptr().expose_provenance() as u64), operation.label());
        Some(Self {
            block: Dim3(block),
            extra: Address::NULL,
            kernel,
            grid: Dim3(grid),
            pointers,
            shared_bytes,
        })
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
    fn make(self) -> Result<Made> {
        let pattern = match self.element_bytes {
            1 => Pattern::U8(self.value as u8),
            2 => Pattern::U16(self.value as u16),
            4 => Pattern::U32(self.value),
            _ => return Err(Status::InvalidValue),
        };
        require(self.elements != 0 && self.height != 0)?;
        let extent = Extent {
            width: self.elements.saturating_mul(self.element_bytes as usize),
            height: self.height,
            depth: 1,
        };
        Ok((
            Operation::fill(
                Context::current()?,
                Place::pitched(self.to.0, self.pitch),
                pattern,
                extent,
            )?,
            None,
        ))
    }

    fn describe(operation: &Operation, _: &mut Option<Note>) -> Option<Self> {
        let OperationView::Fill { to, pattern, extent } = operation.view() else { return None };
        let (element_bytes, value) = match pattern {
            Pattern::U8(value) => (1, value.into()),
            Pattern::U16(value) => (2, value.into()),
            Pattern::U32(value) => (4, value),
        };
        let (height, elements) = (extent.height, extent.width / element_bytes as usize);
        Some(Self {
            to: Address(to.address),
            element_bytes,
            height,
            pitch: to.row_pitch,
            value,
            elements,
        })
    }
}

impl NodeParams for Described3D {
    fn make(self) -> Result<Made> {
        Ok((self.operation(Context::current()?)?, Some(Note::Copy(Box::new(self)))))
    }

    fn describe(operation: &Operation, note: &mut Option<Note>) -> Option<Self> {
        match (operation.view(), note) {
            (_, Some(Note::Copy(described))) => Some(**described),
            (OperationView::Copy { to, from, extent }, _) => Some(Self::new(to, from, extent)),
            _ => None,
        }
    }
}

/// `hipHostNodeParams`.
#[repr(C)]
pub struct HostNode {
    function: HostFunction,
    data: Address,
}

impl NodeParams for HostNode {
    fn make(self) -> Result<Made> {
        Ok((self.function.operation(self.data)?, None))
    }

    fn describe(operation: &Operation, _: &mut Option<Note>) -> Option<Self> {
        HostFunction::of(operation).map(|(function, data)| Self { function, data })
    }
}

impl NodeArg {
    fn replace(&self, (operation, note): Made) -> Result {
        let object = &mut *self.graph.lock();
        object.graph.replace(self.id, operation)?;
        let old = object.notes.remove(&self.id);
        let note =
            note.or(old.and_then(|old| old.refreshed(object.graph.operation(self.id).ok()?)));
        object.notes.extend(note.map(|note| (self.id, note)));
        Ok(())
    }
}

impl Note {
    /// Programs read a kernel's parameters once, and then change and set them again and again. So the memory
    /// that they were given stays, with the new arguments in it, as long as those fit it.
    fn refreshed(mut self, operation: &Operation) -> Option<Self> {
        let (Self::Arguments { bytes, pointers }, OperationView::Launch { kernel, arguments, .. }) =
            (&mut self, operation.view())
        else {
            return None;
        };
        let (start, layout) = (bytes.as_ptr().addr() as u64, &kernel.metadata().arguments);
        (pointers.len() == layout.len()).then_some(())?;
        bytemuck::cast_slice_mut::<_, u8>(bytes)
            .get_mut(..arguments.len())?
            .copy_from_slice(arguments);
        pointers
            .iter_mut()
            .zip(layout)
            .for_each(|(pointer, argument)| *pointer = start + u64::from(argument.offset));
        Some(self)
    }
}

pub fn add<P: NodeParams>(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    In(params): In<P>,
) -> Result {
    out.give(graph.add(params.make()?, after, count)?)
}

pub fn get<P: NodeParams>(node: NodeArg, out: Out<P>) -> Result {
    let object = &mut *node.graph.lock();
    let mut note = object.notes.remove(&node.id);
    let described = P::describe(object.graph.operation(node.id)?, &mut note);
    object.notes.extend(note.map(|note| (node.id, note)));
    out.give(described.ok_or(Status::InvalidValue)?)
}

pub fn set<P: NodeParams>(node: NodeArg, In(params): In<P>) -> Result {
    node.replace(params.make()?)
}

pub fn set_instantiated<P: NodeParams>(
    executable: Ref<Executable>,
    node: Handle,
    In(params): In<P>,
) -> Result {
    executable.replace(node, params.make()?.0)
}

/// Defines the three handlers of a kind that C describes by loose arguments.
macro_rules! loose_kind {
    ($add:ident, $set:ident, $set_instantiated:ident, |$($argument:ident: $type:ty),+| $operation:expr) => {
        #[allow(clippy::too_many_arguments, reason = "HIP's signature")]
        pub fn $add(out: Out<Handle>, graph: GraphArg, after: Address, count: usize, $($argument: $type),+) -> Result {
            out.give(graph.add(($operation, None), after, count)?)
        }

        pub fn $set(node: NodeArg, $($argument: $type),+) -> Result {
            node.replace(($operation, None))
        }

        pub fn $set_instantiated(executable: Ref<Executable>, node: Handle, $($argument: $type),+) -> Result {
            executable.replace(node, $operation)
        }
    };
}

fn linear(to: Address, from: Address, size: usize, direction: Direction) -> Result<Operation> {
    direction.copy(
        Context::current()?,
        Place::linear(to.0),
        Place::linear(from.0),
        Extent::linear(size),
    )
}

fn of_event(event: Handle, make: fn(std::sync::Arc<Event>) -> Operation) -> Result<Operation> {
    let found = Event::registry().get(event).map_err(|_| Status::InvalidValue)?;
    Ok(make(found.share()).labelled([event, 0]))
}

loose_kind!(
    add_linear_copy,
    set_linear_copy,
    set_instantiated_linear_copy,
    |to: Address, from: Address, size: usize, direction: Direction| linear(
        to, from, size, direction
    )?
);
loose_kind!(
    add_copy_to_symbol,
    set_copy_to_symbol,
    set_instantiated_copy_to_symbol,
    |to: Ref<Variable>, from: Address, size: usize, offset: usize, direction: Direction| linear(
        to.part(Context::current()?, size, offset)?,
        from,
        size,
        direction
    )?
);
loose_kind!(
    add_copy_from_symbol,
    set_copy_from_symbol,
    set_instantiated_copy_from_symbol,
    |to: Address, from: Ref<Variable>, size: usize, offset: usize, direction: Direction| linear(
        to,
        from.part(Context::current()?, size, offset)?,
        size,
        direction
    )?
);
loose_kind!(add_record, set_record, set_instantiated_record, |event: Handle| of_event(
    event,
    Operation::record
)?);
loose_kind!(add_wait, set_wait, set_instantiated_wait, |event: Handle| of_event(
    event,
    Operation::wait_for
)?);

pub fn recorded_event(node: NodeArg, out: Out<Handle>) -> Result {
    give_event(node, out, |view| matches!(view, OperationView::RecordEvent))
}

pub fn awaited_event(node: NodeArg, out: Out<Handle>) -> Result {
    give_event(node, out, |view| matches!(view, OperationView::WaitForEvent))
}

fn give_event(node: NodeArg, out: Out<Handle>, is_right_kind: fn(OperationView) -> bool) -> Result {
    let object = node.graph.lock();
    let operation = object.graph.operation(node.id)?;
    require(is_right_kind(operation.view()))?;
    out.give(operation.label()[0])
}
