//! Every way to launch a kernel.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use amd_common::kernel::MAX_KERNARG_BYTES;
use hip_api::{Arguments, Device, Error, Event, Function, LaunchShape, Operation};
use smallvec::SmallVec;

use crate::kernels::{FunctionArg, Kernel};
use crate::params::{Address, Dim3, In, Out, require};
use crate::registry::{Handle, Handled, Ref};
use crate::shim::Call;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

/// The tags of an `extra` array.
const BUFFER_POINTER: u64 = 1;
const BUFFER_SIZE: u64 = 2;
const END: u64 = 3;

/// The two forms in which C passes a kernel's arguments. At most one is not null.
#[derive(Clone, Copy)]
pub(crate) struct Passed {
    /// An array of one pointer per argument.
    pub pointers: Address,
    /// A tagged array that points at arguments which are already laid out.
    pub extra: Address,
}

impl Passed {
    pub fn pointers(pointers: Address) -> Self {
        Self { pointers, extra: Address::NULL }
    }

    #[inline]
    fn pack(self, function: &Function) -> Result<Arguments> {
        let metadata = function.metadata();
        let packed = if self.extra == Address::NULL {
            // SAFETY: the C caller passes a pointer for each argument.
            unsafe { metadata.pack_pointers(self.pointers.pointer()) }
        } else {
            require(self.pointers == Address::NULL)?;
            // SAFETY: the array is read in order and no further than its first wrong tag. As with
            // AMD's runtime, the metadata gives the buffer's size: programs leave out padding.
            metadata.pack_buffer(unsafe {
                let entry = |index| self.extra.pointer::<u64>().add(index).read();
                require(entry(0) == BUFFER_POINTER && entry(2) == BUFFER_SIZE && entry(4) == END)?;
                Address(entry(1)).slice(metadata.explicit_size())?
            })
        };
        Ok(packed.map_err(Error::from)?)
    }

    #[inline]
    pub fn operation(
        self,
        kernel: &Kernel,
        device: &Device,
        shape: LaunchShape,
    ) -> Result<Operation> {
        let function = kernel.on(device)?;
        Ok(kernel.label(function.operation(shape, self.pack(function)?)?))
    }
}

#[inline]
pub(crate) fn blocks(grid: Dim3, block: Dim3, shared_bytes: usize) -> LaunchShape {
    LaunchShape::blocks(grid.0, block.0).with_shared_bytes(shared_bytes)
}

#[inline]
pub(crate) fn enqueue(stream: &StreamArg, operation: Operation) -> Result {
    // SAFETY: what it touches is the program's affair.
    Ok(unsafe { stream.enqueue(operation) }?)
}

/// Queues a launch between two events, of which either may be null.
fn enqueue_between(stream: &StreamArg, launch: Operation, start: Handle, stop: Handle) -> Result {
    let find = |handle| (handle != 0).then(|| Event::registry().get(handle)).transpose();
    let record = |event: Option<Ref<Event>>| event.map_or(Ok(()), |event| stream.record(&event));
    let (start, stop) = (find(start)?, find(stop)?);
    record(start)?;
    enqueue(stream, launch)?;
    Ok(record(stop)?)
}

#[inline]
pub fn by_address(
    kernel: Ref<Kernel>,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: usize,
    stream: StreamArg,
) -> Result {
    let shape = blocks(grid, block, shared_bytes);
    enqueue(&stream, Passed::pointers(arguments).operation(&kernel, stream.device(), shape)?)
}

/// What `hipLaunchKernelGGL` became under HCC. Its caller learns of a failure from the last error.
pub fn as_hcc(
    kernel: Ref<Kernel>,
    In(grid): In<Dim3>,
    In(block): In<Dim3>,
    shared_bytes: u32,
    stream: StreamArg,
    extra: Address,
) -> Result {
    let (shape, arguments) =
        (blocks(grid, block, shared_bytes as usize), Passed { pointers: Address::NULL, extra });
    enqueue(&stream, arguments.operation(&kernel, stream.device(), shape)?)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn by_address_between_events(
    kernel: Ref<Kernel>,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: usize,
    stream: StreamArg,
    start: Handle,
    stop: Handle,
) -> Result {
    let shape = blocks(grid, block, shared_bytes);
    enqueue_between(
        &stream,
        Passed::pointers(arguments).operation(&kernel, stream.device(), shape)?,
        start,
        stop,
    )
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
    pointers: Address,
    extra: Address,
) -> Result {
    let shape = LaunchShape::blocks([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let shape = shape.with_shared_bytes(shared_bytes as usize);
    enqueue(&stream, Passed { pointers, extra }.operation(&kernel, stream.device(), shape)?)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn by_function_in_workitems(
    FunctionArg(kernel): FunctionArg,
    items_x: u32,
    items_y: u32,
    items_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: usize,
    stream: StreamArg,
    pointers: Address,
    extra: Address,
    start: Handle,
    stop: Handle,
) -> Result {
    let shape = LaunchShape::workitems([items_x, items_y, items_z], [block_x, block_y, block_z]);
    let shape = shape.with_shared_bytes(shared_bytes);
    enqueue_between(
        &stream,
        Passed { pointers, extra }.operation(&kernel, stream.device(), shape)?,
        start,
        stop,
    )
}

/// `hipLaunchConfig_t`, or with a 32-bit size `HIP_LAUNCH_CONFIG`.
#[repr(C)]
pub struct Described<Size> {
    grid: Dim3,
    block: Dim3,
    shared_bytes: Size,
    stream: Handle,
    attributes: Address,
    attribute_count: u32,
}

/// `hipLaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl<Size: Copy + Into<u64>> Described<Size> {
    fn launch(&self, kernel: &Kernel, arguments: Passed, call: Call) -> Result {
        const COOPERATIVE: u32 = 2;
        let mut is_cooperative = false;
        for attribute in
            // SAFETY: the C caller passes that many.
            unsafe { self.attributes.slice::<Attribute>(self.attribute_count as usize) }?
        {
            match attribute.id {
                COOPERATIVE => is_cooperative = attribute.value[0] != 0,
                // The others are hints about caches and scheduling.
                1 | 3 | 8..=10 => {}
                _ => return Err(Status::InvalidValue),
            }
        }
        let (stream, shape) = (
            StreamArg::resolve(self.stream, call)?,
            blocks(self.grid, self.block, self.shared_bytes.into() as usize),
        );
        enqueue(
            &stream,
            arguments.operation(kernel, stream.device(), shape)?.cooperative(is_cooperative)?,
        )
    }
}

pub fn described_by_address(
    In(launch): In<Described<u64>>,
    kernel: Ref<Kernel>,
    pointers: Address,
    call: Call,
) -> Result {
    launch.launch(&kernel, Passed::pointers(pointers), call)
}

pub fn described_by_function(
    In(launch): In<Described<u32>>,
    FunctionArg(kernel): FunctionArg,
    pointers: Address,
    extra: Address,
    call: Call,
) -> Result {
    launch.launch(&kernel, Passed { pointers, extra }, call)
}

/// What `<<<...>>>` leaves for the kernel's stub.
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
    /// Filled only by the old `hipSetupArgument` scheme.
    arguments: Vec<u8>,
}

thread_local! {
    /// A stack, because a launch's arguments may launch. It has no destructor, so that it still
    /// works while the thread or the process ends.
    static CONFIGURATIONS: RefCell<ManuallyDrop<SmallVec<[Configuration; 4]>>> =
        const { RefCell::new(ManuallyDrop::new(SmallVec::new_const())) };
}

#[inline]
fn pop() -> Result<Configuration> {
    CONFIGURATIONS.with_borrow_mut(|stack| stack.pop()).ok_or(Status::MissingConfiguration)
}

#[inline]
pub fn push_configuration(grid: Dim3, block: Dim3, shared_bytes: usize, stream: Handle) -> Result {
    let configuration = Configuration { grid, block, shared_bytes, stream, arguments: Vec::new() };
    CONFIGURATIONS.with_borrow_mut(|stack| stack.push(configuration));
    Ok(())
}

#[inline]
pub fn pop_configuration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared_bytes: Out<usize>,
    stream: Out<Handle>,
) -> Result {
    let configuration = pop()?;
    grid.set(configuration.grid);
    block.set(configuration.block);
    shared_bytes.set(configuration.shared_bytes);
    stream.give(configuration.stream)
}

pub fn set_up_argument(value: Address, size: usize, offset: usize) -> Result {
    let end = offset.saturating_add(size);
    require(end <= MAX_KERNARG_BYTES as usize)?;
    // SAFETY: the C caller passes `size` bytes.
    let value = unsafe { value.slice(size) }?;
    CONFIGURATIONS.with_borrow_mut(|stack| {
        let arguments = &mut stack.last_mut().ok_or(Status::MissingConfiguration)?.arguments;
        arguments.resize(arguments.len().max(end), 0);
        arguments[offset..end].copy_from_slice(value);
        Ok(())
    })
}

pub fn as_configured(kernel: Handle, call: Call) -> Result {
    let Configuration { grid, block, shared_bytes, stream, arguments } = pop()?;
    let (kernel, stream) = (Kernel::registry().get(kernel)?, StreamArg::resolve(stream, call)?);
    let function = kernel.on(stream.device())?;
    let arguments = function.metadata().pack_buffer(&arguments).map_err(Error::from)?;
    enqueue(
        &stream,
        kernel.label(function.operation(blocks(grid, block, shared_bytes), arguments)?),
    )
}
