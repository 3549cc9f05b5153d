//! Nodes that allocate and free memory.

use std::sync::Arc;

use hip_api::{OperationView, PoolUsage};

use super::{GraphArg, NodeArg};
use crate::devices::{Context, Ordinal};
use crate::params::{Address, Out, require};
use crate::pools::{Access, Properties};
use crate::registry::Handle;
use crate::status::{Result, Status};

/// `hipMemAllocNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocationNode {
    properties: Properties,
    access: Address,
    access_count: usize,
    size: usize,
    address: Address,
}

/// What a node was made from, with its own copy of the list that that points to.
struct Original(AllocationNode, Box<[Access]>);

pub fn add_allocation(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    params: Out<AllocationNode>,
) -> Result {
    // SAFETY: the description comes in through it.
    let described = AllocationNode { address: Address::NULL, ..unsafe { params.get() } };
    params.set(described);
    let device = described.properties.placement.device()?;
    // SAFETY: the C caller passes that many.
    let access = unsafe { described.access.slice::<Access>(described.access_count) }?;
    access
        .iter()
        .try_for_each(|access| access.grant(device).map(drop).map_err(|_| Status::InvalidValue))?;
    out.give(graph.add_with(after, count, |graph, after| {
        let (node, address) = graph.add_allocation(device, described.size, after)?;
        let described = AllocationNode { address: Address(address), ..described };
        params.set(described);
        graph.replace(
            node,
            graph.operation(node)?.clone().noted(Arc::new(Original(described, access.into()))),
        )?;
        Ok(node)
    })?)
}

pub fn allocation(node: NodeArg, out: Out<AllocationNode>) -> Result {
    let operation = node.operation()?;
    let OperationView::Allocate { address, size } = operation.view() else {
        return Err(Status::InvalidValue);
    };
    out.give(match operation.note() {
        Some(Original(described, access)) => {
            AllocationNode { access: Address::of_slice(access), ..*described }
        }
        None => {
            let (properties, address) =
                (Properties::on(crate::memory::find(Address(address))?.device), Address(address));
            AllocationNode { properties, access: Address::NULL, access_count: 0, size, address }
        }
    })
}

pub fn add_free(
    out: Out<Handle>,
    graph: GraphArg,
    after: Address,
    count: usize,
    address: Address,
) -> Result {
    require((after == Address::NULL) == (count == 0))?;
    let device = Context::current()?;
    out.give(graph.add_with(after, count, |graph, after| graph.add_free(device, address.0, after))?)
}

pub fn freed_address(node: NodeArg, out: Out<Address>) -> Result {
    let OperationView::Free { address } = node.operation()?.view() else {
        return Err(Status::InvalidValue);
    };
    out.give(Address(address))
}

const USED_PEAK: u32 = 1;
const RESERVED_PEAK: u32 = 3;

pub fn memory_attribute(device: Ordinal, which: u32, out: Out<u64>) -> Result {
    let (now, peak) = (device.graph_memory_usage(), device.graph_memory_peak());
    out.give(
        *[now.used, peak.used, now.reserved, peak.reserved]
            .get(which as usize)
            .ok_or(Status::InvalidValue)?,
    )
}

pub fn set_memory_attribute(device: Ordinal, which: u32, value: Out<u64>) -> Result {
    // SAFETY: the value comes in through it.
    require(matches!(which, USED_PEAK | RESERVED_PEAK) && unsafe { value.get() } == 0)?;
    let peak = device.graph_memory_peak();
    device.set_graph_memory_peak(if which == USED_PEAK {
        PoolUsage { used: 0, ..peak }
    } else {
        PoolUsage { reserved: 0, ..peak }
    });
    Ok(())
}

pub fn trim_memory(device: Ordinal) -> Result {
    device.trim_graph_memory();
    Ok(())
}
