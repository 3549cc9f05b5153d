//! Launches whose blocks can wait for each other, and launches on several devices at once.

use hip_api::Operation;

use crate::kernels::{FunctionArg, Kernel};
use crate::launches::{Passed, blocks, enqueue};
use crate::params::{Address, Dim3, require};
use crate::process::Process;
use crate::registry::{Handle, Handled, Ref};
use crate::shim::Call;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

const NO_WAIT_BEFORE: u32 = 1;
const NO_WAIT_AFTER: u32 = 2;

pub fn by_address(
    kernel: Ref<Kernel>,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: u32,
    stream: StreamArg,
) -> Result {
    let launch = Passed::pointers(arguments).operation(
        &kernel,
        stream.device(),
        blocks(grid, block, shared_bytes as usize),
    )?;
    enqueue(&stream, launch.cooperative(true)?)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn by_function(
    FunctionArg(kernel): FunctionArg,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: StreamArg,
    arguments: Address,
) -> Result {
    by_address(
        kernel,
        Dim3([grid_x, grid_y, grid_z]),
        Dim3([block_x, block_y, block_z]),
        arguments,
        shared_bytes,
        stream,
    )
}

/// `hipLaunchParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByAddress {
    kernel: Handle,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: usize,
    stream: Handle,
}

/// `hipFunctionLaunchParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByFunction {
    kernel: Handle,
    grid: Dim3,
    block: Dim3,
    shared_bytes: u32,
    stream: Handle,
    arguments: Address,
}

impl From<ByFunction> for ByAddress {
    fn from(
        ByFunction { kernel, grid, block, shared_bytes, stream, arguments }: ByFunction,
    ) -> Self {
        Self { kernel, grid, block, arguments, shared_bytes: shared_bytes as usize, stream }
    }
}

pub fn on_devices<Described: Copy + Into<ByAddress>, const COOPERATIVE: bool>(
    list: Address,
    count: u32,
    flags: u32,
    call: Call,
) -> Result {
    require(
        (1..=Process::get()?.contexts.len()).contains(&(count as usize))
            && flags <= NO_WAIT_BEFORE | NO_WAIT_AFTER,
    )?;
    // SAFETY: the C caller passes that many.
    let list: Vec<ByAddress> = unsafe { list.slice::<Described>(count as usize) }?
        .iter()
        .map(|&launch| launch.into())
        .collect();
    let (mut streams, mut launches) = (Vec::<StreamArg>::new(), Vec::new());
    for &ByAddress { kernel, grid, block, arguments, shared_bytes, stream } in &list {
        require(
            !COOPERATIVE
                || (grid.0, block.0, shared_bytes)
                    == (list[0].grid.0, list[0].block.0, list[0].shared_bytes),
        )?;
        let stream = StreamArg::resolve(
            Some(stream).filter(|&stream| stream != 0).ok_or(Status::InvalidHandle)?,
            call,
        )?;
        if streams.iter().any(|other| other.device().ordinal() == stream.device().ordinal()) {
            return Err(Status::InvalidDevice);
        }
        let (kernel, shape) = (Kernel::registry().get(kernel)?, blocks(grid, block, shared_bytes));
        launches.push(
            Passed::pointers(arguments)
                .operation(&kernel, stream.device(), shape)?
                .cooperative(COOPERATIVE)?,
        );
        streams.push(stream);
    }
    if COOPERATIVE {
        Operation::cooperate_across(&mut launches, streams[0].device())?;
    }
    // Like AMD's runtime, this has the host do the waiting.
    let wait_unless = |flag| {
        streams.iter().filter(|_| flags & flag == 0).try_for_each(|stream| stream.synchronize())
    };
    wait_unless(NO_WAIT_BEFORE)?;
    streams.iter().zip(launches).try_for_each(|(stream, launch)| enqueue(stream, launch))?;
    Ok(wait_unless(NO_WAIT_AFTER)?)
}
