//! Instantiated graphs.

use std::sync::{Arc, Weak};

use hip_api::{Error, ExecutableGraph, Graph, GraphError, NodeId, Operation, OperationView};
use parking_lot::{Mutex, RwLock};

use super::{GraphArg, NodeArg, inherit};
use crate::copies::Described3D;
use crate::params::{Out, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::{Result, Status};
use crate::streams::StreamArg;

const FREE_ON_LAUNCH: u64 = 1;
/// The others concern priorities and uploading, neither of which changes a launch here.
const ALL_FLAGS: u64 = 0xf;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

pub struct Executable {
    graph: RwLock<ExecutableGraph>,
    /// Where the graph is whose handles name the nodes, even after an update.
    place: (Weak<Mutex<Graph>>, Vec<NodeId>),
    flags: u64,
}

handled!(Executable, InvalidValue);

impl Executable {
    /// Lets `act` have a node of the original graph or of any child in it, with the instantiated graph that has it.
    fn with_node<T>(
        &self,
        node: Handle,
        act: impl FnOnce(&mut ExecutableGraph, NodeId) -> Result<T>,
    ) -> Result<T> {
        let (NodeArg { graph, id }, (root, path)) = (NodeArg::find(node)?, &self.place);
        let path = graph
            .path
            .strip_prefix(&path[..])
            .filter(|_| Arc::as_ptr(&graph.root) == root.as_ptr());
        act(
            path.ok_or(Status::InvalidValue)?
                .iter()
                .try_fold(&mut *self.graph.write(), |graph, &child| graph.child_mut(child))?,
            id,
        )
    }

    pub(super) fn replace(&self, node: Handle, operation: Operation) -> Result {
        self.with_node(node, |graph, node| {
            let old = graph.operation(node)?;
            require(Described3D::agree_on_direction(old.note(), operation.note()))?;
            if let (OperationView::Fill { extent, .. }, OperationView::Fill { extent: new, .. }) =
                (old.view(), operation.view())
            {
                require(extent == new || (extent.height, new.height) == (1, 1))?;
            }
            Ok(graph.replace(node, inherit(operation, old)?)?)
        })
    }

    fn with_switchable<T>(
        &self,
        node: Handle,
        act: impl FnOnce(&mut ExecutableGraph, NodeId) -> hip_api::Result<T>,
    ) -> Result<T> {
        use OperationView::{Copy, Fill, Launch};
        self.with_node(node, |graph, node| {
            require(matches!(
                graph.operation(node)?.view(),
                Launch { .. } | Copy { .. } | Fill { .. }
            ))?;
            Ok(act(graph, node)?)
        })
    }
}

/// The further arguments are for a log, which stays empty.
pub fn instantiate(out: Out<Handle>, graph: GraphArg) -> Result {
    instantiate_with_flags(out, graph, 0)
}

pub fn instantiate_with_flags(out: Out<Handle>, graph: GraphArg, flags: u64) -> Result {
    require(flags & (UPLOAD | DEVICE_LAUNCH) == 0)?;
    add_executable(out, graph, flags)
}

fn add_executable(out: Out<Handle>, graph: GraphArg, flags: u64) -> Result {
    require(flags & !ALL_FLAGS == 0 && flags.count_ones() <= 1)?;
    // Both would be given the same memory.
    let has_another = Executable::registry().get(graph.kept.lock().executable).is_ok();
    if has_another && graph.with(|graph| Ok(graph.has_memory_nodes()))? {
        return Err(Status::NotSupported);
    }
    let executable = graph.with(|graph| graph.instantiate())?;
    let executable =
        if flags & FREE_ON_LAUNCH == 0 { executable } else { executable.freeing_on_launch() };
    let place = (Arc::downgrade(&graph.root), graph.path.clone());
    let handle = Executable::registry().add(Executable { graph: executable.into(), place, flags });
    graph.kept.lock().executable = handle;
    out.give(handle)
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
    let outcome = add_executable(out, graph, flags);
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
    const OTHER_PARAMETERS: u32 = 5;
    let (node, reason) = match graph.with(|graph| Ok(executable.graph.write().update(graph)))? {
        Ok(()) => (None, 0),
        Err(Error::Graph(GraphError::OtherKind(node))) => (Some(node), OTHER_NODE_TYPE),
        Err(Error::Graph(GraphError::OtherShape(node))) => (node, OTHER_TOPOLOGY),
        Err(Error::Graph(GraphError::OtherChild(node))) => (Some(node), OTHER_TOPOLOGY),
        Err(Error::Graph(GraphError::OtherDirection(node))) => (Some(node), OTHER_PARAMETERS),
        Err(_) => (None, OTHER_TOPOLOGY),
    };
    culprit.set(node.map_or(0, |node| graph.handle_of(NodeId(node))));
    verdict.set(reason);
    if reason == 0 { Ok(()) } else { Err(Status::GraphExecUpdateFailure) }
}

pub fn is_enabled(executable: Ref<Executable>, node: Handle, out: Out<u32>) -> Result {
    out.give(executable.with_switchable(node, |graph, node| graph.is_enabled(node))?.into())
}

pub fn set_enabled(executable: Ref<Executable>, node: Handle, is_enabled: u32) -> Result {
    executable.with_switchable(node, |graph, node| graph.set_enabled(node, is_enabled != 0))
}
