//! What ROCr says about the machine.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::Arc;

use amd_common::device::{DeviceError, DeviceInfo};
use amd_common::isa::TargetId;
use bytemuck::Pod;

use crate::hsa::{Agent, Isa, Pool, fetch, gather, hsa};

type Result<T> = std::result::Result<T, DeviceError>;

/// An attribute of an `Of`, with the type of its value.
struct Key<Of, T>(u32, PhantomData<(Of, T)>);

macro_rules! keys {
    ($($name:ident: $of:ty => $type:ty = $number:literal;)*) => {
        $(const $name: Key<$of, $type> = Key($number, PhantomData);)*
    };
}

keys! {
    PROFILE: Agent => u32 = 4;
    MAX_QUEUE_SIZE: Agent => u32 = 0xe;
    DEVICE_TYPE: Agent => u32 = 0x11;
    CACHE_SIZES: Agent => [u32; 4] = 0x12;
    ISA: Agent => Isa = 0x13;
    COMPUTE_UNITS: Agent => u32 = 0xa002;
    CLOCK_MHZ: Agent => u32 = 0xa003;
    PRODUCT_NAME: Agent => [u8; 64] = 0xa009;
    WAVES_PER_UNIT: Agent => u32 = 0xa00a;
    FREE_MEMORY: Agent => u64 = 0xa015;
    COUNTER_HZ: Agent => u64 = 0xa016;

    SEGMENT: Pool => u32 = 0;
    POOL_FLAGS: Pool => u32 = 1;
    POOL_SIZE: Pool => u64 = 2;
    ALLOCATES: Pool => u8 = 5;
}

const CPU: u32 = 0;
const GPU: u32 = 1;
const GLOBAL_SEGMENT: u32 = 0;
const FOR_KERNARG: u32 = 1;
const FINE_GRAINED: u32 = 2;
const COARSE_GRAINED: u32 = 4;

/// The host, with the pools that GPUs see coherently.
pub struct Host {
    pub agent: Agent,
    pub pinned: Pool,
    pub kernarg: Pool,
    /// The rate of the clock that timeouts and timestamps go by.
    pub ticks_per_second: u64,
}

pub struct Gpu {
    pub agent: Agent,
    pub ordinal: usize,
    pub info: Arc<DeviceInfo>,
    pub pool: Pool,
    pub profile: u32,
    pub max_queue_size: u32,
    /// How many waves it can have under way.
    pub waves: usize,
}

/// The host and the GPUs, of which there may be none.
pub fn discover() -> Result<(Host, Vec<Gpu>)> {
    // SAFETY: `gather` gives a visitor with its data.
    let agents = gather("list its agents", |visit, list| unsafe {
        (hsa().hsa_iterate_agents)(visit, list)
    })?;
    let of_type =
        |wanted| agents.iter().copied().filter(move |agent| agent.get(DEVICE_TYPE) == Ok(wanted));
    // A node without memory has no pools.
    let host = of_type(CPU).find_map(|agent| Host::new(agent).ok());
    let host = host.ok_or_else(|| DeviceError::System("ROCr finds no host memory".into()))?;

    let (mut gpus, mut refusal) = (Vec::new(), None);
    for agent in of_type(GPU) {
        match Gpu::new(agent, gpus.len(), &host) {
            Ok(gpu) => gpus.push(gpu),
            Err(error) => refusal = Some(error),
        }
    }
    refusal.filter(|_| gpus.is_empty()).map_or(Ok((host, gpus)), Err)
}

impl Host {
    fn new(agent: Agent) -> Result<Self> {
        const TIMESTAMP_HZ: u32 = 3;
        let kernarg = agent.pool(|flags| flags & FOR_KERNARG != 0)?;
        Ok(Self {
            agent,
            pinned: agent.pool(|flags| flags == FINE_GRAINED).unwrap_or(kernarg),
            kernarg,
            // SAFETY: that attribute is a `u64`.
            ticks_per_second: fetch("read its clock", |out: *mut u64| unsafe {
                (hsa().hsa_system_get_info)(TIMESTAMP_HZ, out.cast())
            })?
            .max(1),
        })
    }
}

impl Gpu {
    fn new(agent: Agent, ordinal: usize, host: &Host) -> Result<Self> {
        let (target, pool) =
            (target_of(agent.get(ISA)?)?, agent.pool(|flags| flags & COARSE_GRAINED != 0)?);
        let units = agent.get(COMPUTE_UNITS)?;
        let info = DeviceInfo {
            // From gfx10 on, workgroups are given to pairs of units, and HIP counts those.
            compute_units: if target.processor.version.major < 10 { units } else { units / 2 }
                .max(1),
            total_memory: pool.get(POOL_SIZE)?,
            l2_cache_bytes: agent.get(CACHE_SIZES)?[1],
            clock_khz: agent.get(CLOCK_MHZ)? * 1000,
            wall_clock_khz: agent.get(COUNTER_HZ).map_or(0, |hz| (hz / 1000) as u32),
            host_native_atomics: agent.has_atomics_to(host.pinned)?,
            ..DeviceInfo::of_target(text(&agent.get(PRODUCT_NAME)?), target)
        };
        Ok(Self {
            agent,
            ordinal,
            info: Arc::new(info),
            pool,
            profile: agent.get(PROFILE)?,
            max_queue_size: agent.get(MAX_QUEUE_SIZE)?,
            waves: (units * agent.get(WAVES_PER_UNIT)?) as usize,
        })
    }

    /// Nothing, if this ROCr does not tell.
    pub fn free_memory(&self) -> Option<u64> {
        self.agent.get(FREE_MEMORY).ok()
    }

    /// Whether this GPU could be let into another's memory.
    pub fn can_reach(&self, peer: &Self) -> bool {
        const ACCESS: u32 = 0;
        const NEVER: u32 = 0;
        // SAFETY: that attribute is an enum.
        let access = fetch("describe a link", |out: *mut u32| unsafe {
            (hsa().hsa_amd_agent_memory_pool_get_info)(self.agent, peer.pool, ACCESS, out.cast())
        });
        access.is_ok_and(|access| access != NEVER)
    }
}

impl Agent {
    fn get<T: Pod>(self, key: Key<Self, T>) -> Result<T> {
        // SAFETY: the key has the attribute's type.
        fetch("describe an agent", |out: *mut T| unsafe {
            (hsa().hsa_agent_get_info)(self, key.0, out.cast())
        })
    }

    fn pool(self, suits: impl Fn(u32) -> bool) -> Result<Pool> {
        // SAFETY: `gather` gives a visitor with its data.
        let pools = gather("list its memory", |visit, list| unsafe {
            (hsa().hsa_amd_agent_iterate_memory_pools)(self, visit, list)
        })?;
        let is_usable =
            |pool: &Pool| pool.get(SEGMENT) == Ok(GLOBAL_SEGMENT) && pool.get(ALLOCATES) == Ok(1);
        let found =
            pools.into_iter().filter(is_usable).find(|pool| pool.get(POOL_FLAGS).is_ok_and(&suits));
        found.ok_or_else(|| DeviceError::System("ROCr finds no memory on a device".into()))
    }

    /// Whether each hop of the way carries 64-bit atomics, which some PCIe bridges do not.
    fn has_atomics_to(self, pool: Pool) -> Result<bool> {
        const HOP_COUNT: u32 = 1;
        const HOPS: u32 = 2;
        const ATOMICS_64: usize = 17;
        let get = hsa().hsa_amd_agent_memory_pool_get_info;
        // SAFETY: that attribute is a `u32`.
        let count = fetch("describe a link", |out: *mut u32| unsafe {
            get(self, pool, HOP_COUNT, out.cast())
        })?;
        // It writes one even when there is none.
        let mut hops = vec![[0u32; 7]; count.max(1) as usize];
        // SAFETY: each is an `hsa_amd_memory_pool_link_info_t`.
        unsafe { get(self, pool, HOPS, hops.as_mut_ptr().cast()) }.or_cannot("describe a link")?;
        Ok(hops[..count as usize].iter().all(|hop| bytemuck::bytes_of(hop)[ATOMICS_64] != 0))
    }
}

impl Pool {
    fn get<T: Pod>(self, key: Key<Self, T>) -> Result<T> {
        // SAFETY: the key has the attribute's type.
        fetch("describe a pool", |out: *mut T| unsafe {
            (hsa().hsa_amd_memory_pool_get_info)(self, key.0, out.cast())
        })
    }
}

fn target_of(isa: Isa) -> Result<TargetId> {
    const NAME_LENGTH: u32 = 0;
    const NAME: u32 = 1;
    let get = hsa().hsa_isa_get_info_alt;
    // SAFETY: that attribute is a `u32`.
    let length =
        fetch("name a target", |out: *mut u32| unsafe { get(isa, NAME_LENGTH, out.cast()) })?;
    let mut name = vec![0; length as usize + 1];
    // SAFETY: the name fits.
    unsafe { get(isa, NAME, name.as_mut_ptr().cast()) }.or_cannot("name a target")?;
    let name = text(&name);
    let target = name.rsplit("--").next().unwrap_or_default();
    target.parse().map_err(|_| {
        DeviceError::Unsupported(
            format!("the GPU is a {target}, which anyhip does not know").into(),
        )
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)).into()
}
