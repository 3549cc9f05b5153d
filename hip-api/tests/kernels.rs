//! The Rust API with kernels, which comgr compiles.

use hip_api::offline::Source;
use hip_api::{
    Access, AddressRange, Array, Buffer, Device, Error, Filter, Function, Graph, ImageError,
    ImageKind, LaunchShape, MemoryError, Module, Number, Operation, PhysicalMemory, Result,
    Runtime, Sampler, Settings, TexelFormat, Texture,
};

const KERNELS: &str = r#"
extern "C" __global__ void count(int *out, int from) { out[threadIdx.x] = from + threadIdx.x; }
extern "C" __global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }

using Words = const __attribute__((address_space(4))) unsigned *;
using Four = float __attribute__((ext_vector_type(4)));
extern "C" __device__ Four __ockl_image_sample_1D(Words image, Words sampler, float x);
extern "C" __global__ void sample(float *out, unsigned long texture) {
  out[threadIdx.x] = __ockl_image_sample_1D((Words)texture, (Words)texture + 12, 0.5f + threadIdx.x / 2.0f).x;
}
"#;

const BYTES: TexelFormat = TexelFormat { channels: 1, channel_bytes: 1, number: Number::Unsigned };

fn device() -> Result<Device> {
    Ok(Runtime::new(Settings { cache_dir: None, ..Settings::default() })?.device(0)?.clone())
}

fn kernels<const N: usize>(device: &Device, names: [&str; N]) -> Result<[Function; N]> {
    let module = Module::load(
        device,
        device.offline().compile(&Source::text("kernels.hip", KERNELS))?.code,
    )?;
    Ok(names.map(|name| module.function(name).unwrap()))
}

fn three() -> LaunchShape {
    LaunchShape::blocks([1; 3], [3, 1, 1])
}

#[test]
fn arguments_are_checked_against_the_metadata() -> Result {
    let device = device()?;
    let ([count], out) = (kernels(&device, ["count"])?, Buffer::<i32>::zeroed(&device, 3)?);
    assert!(count.pack(&[&out, &1i32]).is_ok());
    for wrong in
        [count.pack(&[&out]), count.pack(&[&out, &1i64]), count.pack(&[&out, &1i32, &1i32])]
    {
        assert!(matches!(wrong, Err(Error::Arguments(_))));
    }
    Ok(())
}

#[test]
fn a_texture_keeps_its_array_alive() -> Result {
    let device = device()?;
    let (stream, array) =
        (device.null_stream(), Array::new(&device, BYTES, ImageKind::Line, [2, 1, 1])?);
    assert_eq!(
        array.write(&[0u8], &stream),
        Err(MemoryError::LengthMismatch { to: 2, from: 1 }.into())
    );
    array.write(&[0u8, 255], &stream)?;
    let (sampler, wider) = (
        Sampler { filter: Filter::Linear, ..Sampler::default() },
        TexelFormat { channels: 2, ..BYTES },
    );
    assert_eq!(
        Texture::reading_as(&array, wider, &sampler).err(),
        Some(ImageError::Format(wider).into())
    );
    let texture =
        Texture::reading_as(&array, TexelFormat { number: Number::Unorm, ..BYTES }, &sampler)?;
    drop(array);

    let ([sample], out) = (kernels(&device, ["sample"])?, Buffer::<f32>::zeroed(&device, 3)?);
    // SAFETY: each work-item writes its own element.
    unsafe { stream.launch(&sample, three(), &[&out, &texture]) }?;
    assert_eq!(out.to_vec(&stream)?, [0.0, 0.5, 1.0]);
    Ok(())
}

#[test]
fn memory_that_is_mapped_twice_is_one() -> Result {
    let device = device()?;
    let (unit, stream) = (device.mapping_granularity()?, device.null_stream());
    let (range, memory) =
        (AddressRange::reserve(&device, 2 * unit, 0)?, PhysicalMemory::new(&device, unit, false)?);
    let [first, second] = [0, unit as u64].map(|offset| range.addresses().start + offset);
    range.map(first, unit, &memory, 0)?;
    range.map(second, unit, &memory, 0)?;
    drop(memory);
    range.set_access(first, 2 * unit, &device, Access::ReadWrite)?;

    let ([count, copy], out) =
        (kernels(&device, ["count", "copy"])?, Buffer::<i32>::zeroed(&device, 3)?);
    // SAFETY: both kernels stay within three elements.
    unsafe {
        stream.launch(&count, three(), &[&first, &7])?;
        stream.launch(&copy, three(), &[&out, &second])?;
    }
    assert_eq!(out.to_vec(&stream)?, [7, 8, 9]);
    Ok(())
}

#[test]
fn a_graph_has_memory_and_children_of_its_own_and_is_updated() -> Result {
    let device = device()?;
    let ([count, copy], out) =
        (kernels(&device, ["count", "copy"])?, Buffer::<i32>::zeroed(&device, 3)?);
    let mut graph = Graph::default();
    let (allocated, scratch) = graph.add_allocation(&device, 12, &[])?;
    let count_from = |from: i32| count.operation(three(), count.pack(&[&scratch, &from])?);
    let counted = graph.add(count_from(1)?, &[allocated])?;
    let mut child = Graph::default();
    child.add(copy.operation(three(), copy.pack(&[&out, &scratch])?)?, &[])?;
    let copied = graph.add(Operation::child(child)?, &[counted])?;
    graph.add_free(&device, scratch, &[copied])?;

    let (mut executable, stream) = (graph.instantiate()?, device.null_stream());
    for from in [1, 50] {
        // SAFETY: the graph touches its own memory, and three elements of `out`.
        unsafe { stream.launch_graph(&executable) }?;
        assert_eq!(out.to_vec(&stream)?, [from, from + 1, from + 2]);
        executable.replace(counted, count_from(50)?)?;
    }
    Ok(())
}
