//! What a device says about itself. One table serves the attributes and both properties structs.

use amd_common::image::{MAX_BUFFER_TEXELS, MAX_IMAGE_DEPTH, MAX_IMAGE_EXTENT};

use crate::devices::AnyDevice;
use crate::memory::ALIGNMENT;
use crate::params::{Address, Out, Text, require};
use crate::status::{Result, Status};

const MAX_INT: u32 = i32::MAX as u32;
const TEXT_BYTES: usize = 256;

/// `hipDeviceArch_t`: what AMD's headers claim: all but funnel shifts, extended barriers, surfaces and dynamic parallelism.
const ARCH_FEATURES: u32 = 0b1001_0111_1111_1111;

/// HIP 5's layout of `hipDeviceProp_t`, which the unsuffixed function keeps in every version.
pub const R0000: usize = 0;
/// HIP 6's layout.
pub const R0600: usize = 1;
pub(crate) const LAYOUT_BYTES: [usize; 2] = [792, 1472];
/// Where `gcnArchName` is in the first.
pub(crate) const R0000_TARGET_OFFSET: usize = 396;

enum Value {
    Int(u32),
    /// The attribute is the first.
    Ints(Vec<u32>),
    Size(u64),
    Text(String),
}

/// In place of an attribute or an offset that a property does not have.
const NONE: usize = usize::MAX;

/// Each property that is not zero: its `hipDeviceAttribute_t`, its offset in each layout, its
/// value.
#[rustfmt::skip]
fn table(device: AnyDevice) -> impl Iterator<Item = (usize, [usize; 2], Value)> {
    use Value::{Int, Ints, Size, Text};
    let info = device.info();
    let version = info.target.processor.version;
    let [major, minor, step] = [version.major, version.minor, version.step].map(u32::from);
    let (block, resident) = (info.max_workgroup_size, info.max_workitems_per_compute_unit);
    let lds = info.max_lds_bytes.into();
    let [side, depth, texels] = [MAX_IMAGE_EXTENT, MAX_IMAGE_DEPTH, MAX_BUFFER_TEXELS].map(|limit| limit as u32);
    let (maps, shares) = match device {
        AnyDevice::Online(device) => (device.mapping_granularity().is_ok(), device.can_share_memory()),
        AnyDevice::Null(..) => (false, false),
    };
    [
        (NONE,  [0,       0], Text(info.name.clone())),                // name
        (NONE,  [R0000_TARGET_OFFSET, 1160], Text(info.target.to_string())), // gcnArchName
        (NONE,  [NONE,  256], Text(uuid_of(device))),                  // uuid
        (NONE,  [392,  NONE], Int(major * 100 + minor * 10 + step)),   // gcnArch
        (23,    [328,   360], Int(major)),                             // major
        (61,    [332,   364], Int(minor)),                             // minor
        (NONE,  [356,  1428], Int(ARCH_FEATURES)),                     // arch
        (67,    [368,   584], Int(device.ordinal() as u32)),           // pciBusID
        (16,    [652,   396], Int(info.integrated.into())),            // integrated
        (10011, [764,  1464], Int(info.integrated.into())),            // isLargeBar
        (5,     [308,   348], Int(info.clock_khz)),                    // clockRate
        (10000, [352,  1424], Int(info.clock_khz)),                    // clockInstructionRate
        (10017, [NONE, NONE], Int(info.wall_clock_khz)),               // WallClockRate
        (63,    [336,   388], Int(info.compute_units)),                // multiProcessorCount
        (10015, [NONE, NONE], Int(info.compute_units)),                // PhysicalMultiProcessorCount
        (87,    [276,   308], Int(info.wave_size)),                    // warpSize
        (56,    [280,   320], Int(block)),                             // maxThreadsPerBlock
        (26,    [284,   324], Int(block)),                             // maxThreadsDim[0]
        (27,    [288,   328], Int(block)),                             // maxThreadsDim[1]
        (28,    [292,   332], Int(block)),                             // maxThreadsDim[2]
        (29,    [296,   336], Int(MAX_INT)),                           // maxGridSize[0]
        (30,    [300,   340], Int(0xffff)),                            // maxGridSize[1]
        (31,    [304,   344], Int(0xffff)),                            // maxGridSize[2]
        (57,    [344,   624], Int(resident)),                          // maxThreadsPerMultiProcessor
        (25,    [NONE,  712], Int(resident / info.wave_size)),         // maxBlocksPerMultiProcessor
        (71,    [272,   304], Int(info.registers_per_workgroup)),      // regsPerBlock
        (72,    [NONE,  648], Int(info.registers_per_workgroup)),      // regsPerMultiprocessor
        (84,    [256,   288], Size(info.total_memory)),                // totalGlobalMem
        (83,    [320,   352], Size(MAX_INT.into())),                   // totalConstMem
        (19,    [340,   616], Int(info.l2_cache_bytes)),               // l2CacheSize
        (74,    [264,   296], Size(lds)),                              // sharedMemPerBlock
        (75,    [NONE,  696], Size(lds)),                              // sharedMemPerBlockOptin
        (76,    [NONE,  640], Size(lds)),                              // sharedMemPerMultiprocessor
        (10002, [376,  1416], Size(lds)),                              // maxSharedMemoryPerMultiProcessor
        (58,    [712,   312], Size(MAX_INT.into())),                   // memPitch
        (81,    [720,   368], Size(ALIGNMENT as u64)),                 // textureAlignment
        (82,    [728,   376], Size(ALIGNMENT as u64)),                 // texturePitchAlignment
        (8,     [360,   576], Int(1)),                                 // concurrentKernels
        (12,    [NONE,  384], Int(1)),                                 // deviceOverlap
        (2,     [NONE,  600], Int(1)),                                 // asyncEngineCount
        (85,    [NONE,  604], Int(1)),                                 // unifiedAddressing
        (3,     [388,   400], Int(1)),                                 // canMapHostMemory
        (90,    [NONE,  728], Int(1)),                                 // hostRegisterSupported
        (4,     [NONE,  684], Int(info.integrated.into())),            // canUseHostPointerForRegisteredMem
        (15,    [NONE,  664], Int(info.host_native_atomics.into())),   // hostNativeAtomicSupported
        (88,    [NONE,  744], Int(1)),                                 // memoryPoolsSupported
        (10013, [NONE, NONE], Int(1)),                                 // CanUseStreamWaitValue
        (24,    [772,   652], Int(1)),                                 // managedMemory
        (9,     [780,   676], Int(1)),                                 // concurrentManagedAccess
        (13,    [776,   708], Int(info.integrated.into())),            // directManagedMemAccessFromHost
        (10,    [656,   688], Int(info.cooperative_launch.into())),    // cooperativeLaunch
        (11,    [660,   692], Int(info.cooperative_launch.into())),    // cooperativeMultiDeviceLaunch
        (10007, [748,  1448], Int(info.cooperative_launch.into())),    // ...UnmatchedFunc
        (89,    [NONE, NONE], Int(maps.into())),                       // VirtualMemoryManagementSupported
        (91,    [NONE,  760], Int(shares.into())),                     // memoryPoolSupportedHandleTypes
        (NONE,  [NONE,  768], Int(1)),                                 // ipcEventSupported
        (10016, [NONE, NONE], Int(1)),                                 // FineGrainSupport
        (10014, [NONE, NONE], Int(info.images.into())),                // ImageSupport
        (79,    [NONE,  568], Size(ALIGNMENT as u64)),                 // surfaceAlignment
        (39,    [668,   408], Int(side)),                              // maxTexture1D
        (42,    [NONE,  412], Int(side)),                              // maxTexture1DMipmap
        (41,    [664,   416], Int(texels)),                            // maxTexture1DLinear
        (43,    [672,   420], Int(side)),                              // maxTexture2D[0]
        (44,    [676,   424], Int(side)),                              // maxTexture2D[1]
        (48,    [NONE,  428], Ints(vec![side, side])),                 // maxTexture2DMipmap
        (47,    [NONE,  436], Ints(vec![side, side, side])),           // maxTexture2DLinear
        (45,    [NONE,  448], Ints(vec![side, side])),                 // maxTexture2DGather
        (49,    [680,   456], Int(side)),                              // maxTexture3D[0]
        (50,    [684,   460], Int(side)),                              // maxTexture3D[1]
        (51,    [688,   464], Int(depth)),                             // maxTexture3D[2]
        (40,    [NONE,  484], Ints(vec![side, depth])),                // maxTexture1DLayered
        (46,    [NONE,  492], Ints(vec![side, side, depth])),          // maxTexture2DLayered
        (32,    [NONE,  512], Int(side)),                              // maxSurface1D
        (34,    [NONE,  516], Ints(vec![side, side])),                 // maxSurface2D
        (36,    [NONE,  524], Ints(vec![side, side, depth])),          // maxSurface3D
        (33,    [NONE,  536], Ints(vec![side, depth])),                // maxSurface1DLayered
        (35,    [NONE,  544], Ints(vec![side, side, depth])),          // maxSurface2DLayered
    ]
    .into_iter()
}

fn uuid_of(device: AnyDevice) -> String {
    format!("anyhip{:010}", device.ordinal())
}

fn bus_id_of(device: AnyDevice) -> String {
    format!("0000:{:02x}:00.0", device.ordinal())
}

pub fn all<const LAYOUT: usize>(out: Out<u8>, device: AnyDevice) -> Result {
    let mut bytes = vec![0; LAYOUT_BYTES[LAYOUT]];
    for (_, offsets, value) in table(device) {
        let Some(field) = bytes.get_mut(offsets[LAYOUT]..) else { continue };
        let value = match value {
            Value::Int(value) => value.to_ne_bytes().to_vec(),
            Value::Ints(values) => bytemuck::cast_slice(&values).to_vec(),
            Value::Size(value) => value.to_ne_bytes().to_vec(),
            Value::Text(text) => text.bytes().take(TEXT_BYTES - 1).collect(),
        };
        field[..value.len()].copy_from_slice(&value);
    }
    // SAFETY: the C caller gives room for this layout.
    unsafe { out.set_each(bytes) };
    Ok(())
}

/// Picks the first device that has at least what is wanted in the most numbers, of those that are not 0.
pub fn choose<const LAYOUT: usize>(out: Out<i32>, wanted: Address) -> Result {
    // SAFETY: the C caller passes this layout.
    let wanted = unsafe { wanted.slice::<u8>(LAYOUT_BYTES[LAYOUT]) }?;
    let suffices = |(_, offsets, value): &(usize, [usize; 2], Value)| match (
        wanted.get(offsets[LAYOUT]..),
        value,
    ) {
        (Some(field), &Value::Int(has)) => {
            (1..=has).contains(&bytemuck::pod_read_unaligned(&field[..4]))
        }
        (Some(field), &Value::Size(has)) => {
            (1..=has).contains(&bytemuck::pod_read_unaligned(&field[..8]))
        }
        _ => false,
    };
    let devices = (0..).map_while(|ordinal| AnyDevice::at(ordinal).ok());
    let best =
        devices.min_by_key(|&device| std::cmp::Reverse(table(device).filter(suffices).count()));
    out.give(best.ok_or(Status::NoDevice)?.ordinal() as i32)
}

pub fn attribute(out: Out<u32>, which: u32, device: AnyDevice) -> Result {
    require(matches!(which, 0..=92 | 10000..=10020))?;
    out.give(match table(device).find(|row| row.0 == which as usize) {
        Some((.., Value::Int(value))) => value,
        Some((.., Value::Ints(values))) => values[0],
        Some((.., Value::Size(value))) => value.min(MAX_INT.into()) as u32,
        _ => 0,
    })
}

/// Writes as much of `text` as fits in `room` bytes with its NUL.
fn give_text(out: Out<u8>, room: i32, text: &str) -> Result {
    require(room > 0)?;
    // SAFETY: the C caller gives that much room.
    unsafe { out.set_each(text.bytes().take(room as usize - 1).chain([0])) };
    Ok(())
}

pub fn name(out: Out<u8>, room: i32, device: AnyDevice) -> Result {
    give_text(out, room, &device.info().name)
}

pub fn bus_id(out: Out<u8>, room: i32, device: AnyDevice) -> Result {
    give_text(out, room, &bus_id_of(device))
}

pub fn by_bus_id(out: Out<i32>, wanted: Text) -> Result {
    let wanted = wanted.as_str()?.to_ascii_lowercase();
    let mut devices = (0..).map_while(|ordinal| AnyDevice::at(ordinal).ok());
    let wanted = wanted.trim_end_matches(".0");
    let found = devices.position(|device| bus_id_of(device).strip_suffix(".0") == Some(wanted));
    out.give(found.ok_or(Status::InvalidValue)? as i32)
}

pub fn uuid(out: Out<[u8; 16]>, device: AnyDevice) -> Result {
    out.give(uuid_of(device).as_bytes().try_into().map_err(|_| Status::Unknown)?)
}

pub fn total_memory(out: Out<u64>, device: AnyDevice) -> Result {
    out.give(device.info().total_memory)
}

pub fn compute_capability(major: Out<u32>, minor: Out<u32>, device: AnyDevice) -> Result {
    let version = device.info().target.processor.version;
    major.set(version.major.into());
    minor.give(version.minor.into())
}
