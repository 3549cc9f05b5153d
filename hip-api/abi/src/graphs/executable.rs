//! Instantiated graphs.

use hip_api::{Error, ExecutableGraph, GraphError, NodeId, Operation, OperationView};
use parking_lot::RwLock;

use super::{GraphArg, node_in};
use crate::params::{Out, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::{Result, Status};
use crate::streams::StreamArg;

/// They concern memory nodes, priorities and uploading, none of which changes a launch here.
const ALL_FLAGS: u64 = 0xf;

pub struct Executable {
    graph: RwLock<ExecutableGraph>,
    /// The graph whose handles name the nodes, even after an update.
    origin: Handle,
    flags: u64,
}

handled!(Executable, InvalidValue, cached);

impl Executable {
    pub(super) fn replace(&self, node: Handle, operation: Operation) -> Result {
        Ok(self.graph.write().replace(node_in(self.origin, node), operation)?)
    }

    fn switchable(&self, node: Handle) -> Result<NodeId> {
        use OperationView::{Copy, Fill, Launch};
        let node = node_in(self.origin, node);
        require(matches!(
            self.graph.read().operation(node)?.view(),
            Launch { .. } | Copy { .. } | Fill { .. }
        ))
        .map(|()| node)
    }
}

/// The further arguments are for a log, which stays empty.
pub fn instantiate(out: Out<Handle>, graph: GraphArg) -> Result {
    instantiate_with_flags(out, graph, 0)
}

pub fn instantiate_with_flags(out: Out<Handle>, graph: GraphArg, flags: u64) -> Result {
    require(flags & !ALL_FLAGS == 0)?;
    let executable = graph.lock().graph.instantiate()?;
    out.give(Executable::registry().add(Executable {
        graph: executable.into(),
        origin: graph.handle,
        flags,
    }))
}

/// The start of `hipGraphInstantiateParams`.
#[repr(C)]
pub struct InstantiateParams {
    failed_node: Handle,
    flags: u64,
    has_failed: u32,
}

pub fn instantiate_with_params(
    out: Out<Handle>,
    graph: GraphArg,
    params: Out<InstantiateParams>,
) -> Result {
    // SAFETY: the flags come in through it.
    let InstantiateParams { flags, .. } = unsafe { params.get() };
    let outcome = instantiate_with_flags(out, graph, flags);
    params.set(InstantiateParams { failed_node: 0, flags, has_failed: outcome.is_err().into() });
    outcome
}

pub fn destroy_executable(handle: Handle) -> Result {
    Executable::registry().remove(handle).map(drop)
}

pub fn flags(executable: Ref<Executable>, out: Out<u64>) -> Result {
    out.give(executable.flags)
}

/// Instantiating has done all that can be done ahead of a launch.
pub fn upload(_: Ref<Executable>, _: StreamArg) -> Result {
    Ok(())
}

pub fn launch(executable: Ref<Executable>, stream: StreamArg) -> Result {
    // SAFETY: the program keeps the graph's memory valid.
    Ok(unsafe { stream.launch_graph(&executable.graph.read()) }?)
}

pub fn update(
    executable: Ref<Executable>,
    graph: GraphArg,
    culprit: Out<Handle>,
    verdict: Out<u32>,
) -> Result {
    const OTHER_TOPOLOGY: u32 = 2;
    const OTHER_NODE_TYPE: u32 = 3;
    let (node, reason) = match executable.graph.write().update(&graph.lock().graph) {
        Ok(()) => (None, 0),
        Err(Error::Graph(GraphError::OtherKind(node))) => (Some(node), OTHER_NODE_TYPE),
        Err(Error::Graph(GraphError::OtherShape(node))) => (node, OTHER_TOPOLOGY),
        Err(_) => (None, OTHER_TOPOLOGY),
    };
    culprit.set(node.map_or(0, |node| graph.handle_of(NodeId(node))));
    verdict.set(reason);
    if reason == 0 { Ok(()) } else { Err(Status::GraphExecUpdateFailure) }
}

pub fn is_enabled(executable: Ref<Executable>, node: Handle, out: Out<u32>) -> Result {
    let node = executable.switchable(node)?;
    out.give(executable.graph.read().is_enabled(node)?.into())
}

pub fn set_enabled(executable: Ref<Executable>, node: Handle, is_enabled: u32) -> Result {
    let node = executable.switchable(node)?;
    Ok(executable.graph.write().set_enabled(node, is_enabled != 0)?)
}
