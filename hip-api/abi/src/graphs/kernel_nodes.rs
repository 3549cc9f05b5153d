//! Kernel nodes, and their attributes.

use std::sync::Arc;

use hip_api::{Operation, OperationView};

use super::{NodeArg, NodeParams};
use crate::devices::Context;
use crate::kernels::Kernel;
use crate::launches::{self, Passed};
use crate::params::{Address, Dim3, Out, require};
use crate::registry::{Handle, Handled};
use crate::status::{Result, Status};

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

/// A copy of a kernel's arguments, which the program may write to, and a pointer to each.
///
/// Programs read a node's parameters once, and then change and set them again and again. So the memory that they were
/// given stays, for as long as the node's arguments fit it.
#[derive(Default)]
pub(super) struct LentArguments {
    bytes: Vec<u128>,
    pointers: Vec<u64>,
}

impl LentArguments {
    pub fn refresh(&mut self, operation: &Operation) {
        let OperationView::Launch { kernel, arguments, .. } = operation.view() else { return };
        self.bytes.resize(self.bytes.len().max(arguments.len().div_ceil(size_of::<u128>())), 0);
        bytemuck::cast_slice_mut(&mut self.bytes)[..arguments.len()].copy_from_slice(arguments);
        let start = self.bytes.as_mut_ptr().expose_provenance() as u64;
        self.pointers.clear();
        self.pointers.extend(
            kernel.metadata().arguments.iter().map(|argument| start + u64::from(argument.offset)),
        );
    }
}

impl NodeParams for KernelNode {
    fn make(self) -> Result<Operation> {
        let Self { block, extra, kernel, grid, pointers, shared_bytes } = self;
        require(kernel != 0)?;
        let (kernel, shape) =
            (Kernel::registry().get(kernel)?, launches::blocks(grid, block, shared_bytes as usize));
        Passed { pointers, extra }.operation(&kernel, Context::current()?, shape)
    }

    fn describe(operation: &Operation, node: &NodeArg) -> Option<Self> {
        let OperationView::Launch { grid, block, shared_bytes, .. } = operation.view() else {
            return None;
        };
        let mut kept = node.graph.kept.lock();
        let lent = kept.arguments.entry(node.id).or_insert_with(|| {
            let mut lent = LentArguments::default();
            lent.refresh(operation);
            lent
        });
        let (pointers, [kernel, _]) = (Address::of_slice(&lent.pointers), operation.label());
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

const ACCESS_WINDOW: u32 = 1;
const COOPERATIVE: u32 = 2;
const PRIORITY: u32 = 8;

/// `hipAccessPolicyWindow`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AccessWindow {
    start: Address,
    on_hit: u32,
    hit_ratio: f32,
    on_miss: u32,
    size: usize,
}

/// The attributes that are only hints, and so are just remembered.
#[derive(Clone, Copy, Default)]
struct Hints {
    window: AccessWindow,
    priority: i32,
    /// The very number that made the launch cooperative.
    cooperative: i32,
}

/// Whether a launch is cooperative, and its hints.
fn attributes_of(operation: &Operation) -> Option<(bool, Hints)> {
    let OperationView::Launch { is_cooperative, .. } = operation.view() else { return None };
    Some((is_cooperative, operation.note().copied().unwrap_or_default()))
}

/// Gives `new` the attributes of `old`, if both are launches.
pub(super) fn inherit(new: Operation, old: &Operation) -> Result<Operation> {
    let Some(((is_cooperative, hints), (was_cooperative, _))) =
        attributes_of(old).zip(attributes_of(&new))
    else {
        return Ok(new);
    };
    let new =
        if is_cooperative == was_cooperative { new } else { new.cooperative(is_cooperative)? };
    Ok(if old.note::<Hints>().or(new.note()).is_some() { new.noted(Arc::new(hints)) } else { new })
}

pub fn kernel_attribute(node: NodeArg, which: u32, out: Out<i32>) -> Result {
    let (is_cooperative, hints) = attributes_of(&node.operation()?).ok_or(Status::InvalidValue)?;
    match which {
        // SAFETY: the C caller gives room for any attribute.
        ACCESS_WINDOW => unsafe { out.cast() }.give(hints.window),
        COOPERATIVE => {
            out.give(if hints.cooperative == 0 { is_cooperative.into() } else { hints.cooperative })
        }
        PRIORITY => out.give(hints.priority),
        _ => Err(Status::InvalidValue),
    }
}

pub fn set_kernel_attribute(node: NodeArg, which: u32, value: Out<i32>) -> Result {
    const PERSISTING: u32 = 2;
    let operation = node.operation()?;
    let (_, hints) = attributes_of(&operation).ok_or(Status::InvalidValue)?;
    // SAFETY: the C caller passes a value of that attribute.
    node.store(match (which, unsafe { value.get() }) {
        (ACCESS_WINDOW, _) => {
            // SAFETY: likewise.
            let window: AccessWindow = unsafe { value.cast().get() };
            // Like AMD's, the devices say that their largest window has no bytes.
            require(
                (0.0..=1.0).contains(&window.hit_ratio)
                    && window.on_miss != PERSISTING
                    && window.size == 0,
            )?;
            operation.noted(Arc::new(Hints { window, ..hints }))
        }
        (COOPERATIVE, cooperative) => {
            operation.cooperative(cooperative != 0)?.noted(Arc::new(Hints { cooperative, ..hints }))
        }
        (PRIORITY, priority @ -1..=1) => operation.noted(Arc::new(Hints { priority, ..hints })),
        _ => return Err(Status::InvalidValue),
    })
}

pub fn copy_kernel_attributes(from: NodeArg, to: NodeArg) -> Result {
    let (old, new) = (from.operation()?, to.operation()?);
    require(attributes_of(&old).and(attributes_of(&new)).is_some())?;
    to.store(inherit(new, &old)?)
}
