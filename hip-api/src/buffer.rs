//! Owning, typed device memory.

use std::marker::PhantomData;

use crate::{
    Allocation, Argument, Device, Extent, MemoryError, MemoryKind, Operation, Pattern, Place, Pod,
    Result, Stream, StreamKind,
};

/// An array in device memory. Dropping it waits for the device, and frees it.
pub struct Buffer<T> {
    device: Device,
    allocation: Allocation,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// `len` elements whose bytes are all zero.
    pub fn zeroed(device: &Device, len: usize) -> Result<Self> {
        let buffer = Self::uninitialised(device, len)?;
        let zero = Operation::fill(device, buffer.place(), Pattern::U8(0), buffer.extent())?;
        // SAFETY: the buffer outlives the wait.
        unsafe { device.create_stream(StreamKind::NonBlocking)?.submit(zero, true) }?;
        Ok(buffer)
    }

    /// A copy of `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let buffer = Self::uninitialised(device, values.len())?;
        buffer.write(values, &device.create_stream(StreamKind::NonBlocking)?)?;
        Ok(buffer)
    }

    fn uninitialised(device: &Device, len: usize) -> Result<Self> {
        let size = len.saturating_mul(size_of::<T>()).max(1);
        let allocation = device.allocate(MemoryKind::Device, size, 0)?;
        Ok(Self { device: device.clone(), allocation, len, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first element's address, for kernels.
    pub fn address(&self) -> u64 {
        self.allocation.device_address
    }

    /// Overwrites the buffer once the stream's earlier work is done, and waits for that.
    pub fn write(&self, values: &[T], stream: &Stream) -> Result {
        let from = Place::linear(values.as_ptr() as u64);
        let copy = self.copy(stream, (self.place(), self.len), (from, values.len()))?;
        // SAFETY: the slice is borrowed for the whole wait.
        unsafe { stream.run_alone(copy) }
    }

    /// Reads the buffer once the stream's earlier work is done, and waits for that.
    pub fn read(&self, values: &mut [T], stream: &Stream) -> Result {
        let to = Place::linear(values.as_mut_ptr() as u64);
        let copy = self.copy(stream, (to, values.len()), (self.place(), self.len))?;
        // SAFETY: the slice is borrowed for the whole wait, and any bytes are a valid `T`.
        unsafe { stream.run_alone(copy) }
    }

    /// Like [`read`](Self::read), into a new vector.
    pub fn to_vec(&self, stream: &Stream) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.read(&mut values, stream).map(|()| values)
    }

    /// Queues a copy from another buffer of the same length and device.
    pub fn copy_from(&self, source: &Self, stream: &Stream) -> Result {
        self.device.owns(source.device.id(), "source buffer")?;
        let copy = self.copy(stream, (self.place(), self.len), (source.place(), source.len))?;
        // SAFETY: dropping either buffer waits for this device's streams.
        unsafe { stream.enqueue(copy) }
    }

    fn copy(&self, stream: &Stream, to: (Place, usize), from: (Place, usize)) -> Result<Operation> {
        self.device.owns(stream.device().id(), "stream")?;
        if to.1 != from.1 {
            return Err(MemoryError::LengthMismatch { to: to.1, from: from.1 }.into());
        }
        Operation::copy(&self.device, to.0, from.0, self.extent())
    }

    fn place(&self) -> Place {
        Place::linear(self.allocation.start)
    }

    fn extent(&self) -> Extent {
        Extent::linear(self.len * size_of::<T>())
    }
}

impl<T> Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        self.allocation.device_address.bytes()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: only this device's streams were given the memory. A fault has been printed, and
        // stays on the device for the next call to return.
        let _ = unsafe { self.device.release(&self.allocation) };
    }
}
