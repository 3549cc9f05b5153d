//! What the GPUs are, and the files that say so.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use amd_common::isa::{Feature, Processor, TargetId};

/// The first GPU's render node. Real cards count up from 128, so theirs stay within reach.
const FIRST_RENDER_MINOR: usize = 240;
const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";
const MODEL_FILE: &str = "model";
/// By level. ROCr insists that a GPU has some.
const CACHE_KIB: [u64; 2] = [16, 4096];

/// Some identical GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    /// What they run.
    pub target: TargetId,
    /// How many there are.
    pub devices: usize,
}

/// Why there can be no such GPUs, as a sentence.
pub type ModelError = String;

impl Model {
    /// The variable that gives the preloaded library the directory from [`install`](Self::install).
    pub const VARIABLE: &str = "ANYHIP_VIRTUAL_GPU";
    /// The most GPUs.
    pub const MAX_DEVICES: usize = 8;
    /// The rate of the counter that kernels read, and that times packets.
    pub const COUNTER_KHZ: u32 = 100_000;

    /// Runtimes give a queue a hostcall packet for each wave that this many could hold, which has to
    /// cover the waves that the engine keeps under way with up to [`MAX_THREADS`](Self::MAX_THREADS).
    const COMPUTE_UNITS: u64 = 64;
    pub(crate) const MAX_THREADS: usize = 32;

    /// Checks that the engine can be these GPUs.
    pub fn new(target: TargetId, devices: usize) -> Result<Self, ModelError> {
        let is_possible = |chip: &Processor| !chip.is_generic && wave_cpu::supports(chip);
        if !is_possible(target.processor) {
            let names: Vec<_> = Processor::all()
                .iter()
                .filter(|chip| is_possible(chip))
                .map(|chip| chip.name)
                .collect();
            return Err(format!(
                "the virtual GPU cannot be a {target}; choose from {}",
                names.join(", ")
            ));
        }
        if !(1..=Self::MAX_DEVICES).contains(&devices) {
            return Err(format!(
                "there can be from 1 to {} virtual GPUs, not {devices}",
                Self::MAX_DEVICES
            ));
        }
        Ok(Self { target, devices })
    }

    /// Reads the model back from the directory that [`install`](Self::install) gave.
    pub fn read(dir: &Path) -> Result<Self, ModelError> {
        let text = fs::read_to_string(dir.join(MODEL_FILE))
            .map_err(|error| format!("{} cannot be read: {error}", dir.display()))?;
        let parsed = text
            .split_once(' ')
            .and_then(|(target, devices)| Some((target.parse().ok()?, devices.parse().ok()?)));
        let (target, devices) = parsed.ok_or_else(|| format!("{} is damaged", dir.display()))?;
        Self::new(target, devices)
    }

    /// Makes a directory in `parent` that has each of the driver's files under its full path, unless
    /// there is one already.
    pub fn install(&self, parent: &Path) -> io::Result<PathBuf> {
        let files = self.files();
        let dir = parent.join(&blake3::hash(format!("{files:?}").as_bytes()).to_hex()[..16]);
        let is_whole = || {
            files.iter().all(|(name, text)| {
                fs::read_to_string(dir.join(name)).is_ok_and(|found| found == *text)
            })
        };
        if !is_whole() {
            // Each file appears at once, since another process may be installing or reading the same.
            for (name, text) in &files {
                let path = dir.join(name);
                let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
                fs::create_dir_all(parent)?;
                let file = tempfile::NamedTempFile::new_in(&dir)?;
                fs::write(&file, text)?;
                file.persist(path)?;
            }
        }
        Ok(dir)
    }

    /// Whether `path` is one of the driver's, for which the installed directory has a stand-in.
    pub fn covers(path: &[u8]) -> bool {
        let is_within =
            |dir: &[u8]| path.strip_prefix(dir).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
        Self::is_device(path)
            || [
                &b"/sys/devices/virtual/kfd"[..],
                b"/sys/class/kfd",
                b"/sys/module/amdgpu",
                b"/proc/modules",
            ]
            .into_iter()
            .any(is_within)
    }

    /// Whether `path` is `/dev/kfd`, or a render node that a virtual GPU could have.
    pub fn is_device(path: &[u8]) -> bool {
        let minor = path
            .strip_prefix(b"/dev/dri/renderD")
            .and_then(|minor| str::from_utf8(minor).ok()?.parse().ok());
        path == b"/dev/kfd"
            || minor.is_some_and(|minor: usize| {
                minor.wrapping_sub(FIRST_RENDER_MINOR) < Self::MAX_DEVICES
            })
    }

    /// The driver's id for a GPU.
    pub(crate) fn gpu_id(device: usize) -> u32 {
        1000 + device as u32
    }

    pub(crate) fn device_of(&self, gpu_id: u32) -> Option<usize> {
        (0..self.devices).find(|&device| Self::gpu_id(device) == gpu_id)
    }

    /// The GPUs share half of the host's memory, in whole gibibytes.
    pub(crate) fn vram_bytes(&self) -> u64 {
        ((host_memory_bytes() / 2 / self.devices as u64) >> 30).clamp(1, 32) << 30
    }

    fn files(&self) -> Vec<(String, String)> {
        let mut topology = vec![
            ("generation_id".to_owned(), "1\n".to_owned()),
            (
                "system_properties".into(),
                lines(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]),
            ),
        ];
        for node in 0..=self.devices {
            let (name, gpu_id, properties, bank) = match node.checked_sub(1) {
                None => (
                    "",
                    0,
                    self.host_properties(),
                    [("heap_type", 0), ("size_in_bytes", host_memory_bytes())],
                ),
                // Heap type 2 is memory that the host cannot map.
                Some(device) => (
                    self.target.processor.name,
                    Self::gpu_id(device),
                    self.gpu_properties(device),
                    [("heap_type", 2), ("size_in_bytes", self.vram_bytes())],
                ),
            };
            let mut add =
                |file: &str, text: String| topology.push((format!("nodes/{node}/{file}"), text));
            add("name", format!("{name}\n"));
            add("gpu_id", format!("{gpu_id}\n"));
            add("properties", properties);
            add(
                "mem_banks/0/properties",
                lines(&bank) + &lines(&[("flags", 0), ("width", 64), ("mem_clk_max", 1000)]),
            );
            for (index, size) in (0..).zip(CACHE_KIB).filter(|_| node != 0) {
                // Type 9 is a compute unit's data cache.
                let place =
                    [("processor_id_low", first_simd(node - 1)), ("level", index + 1), ("type", 9)];
                add(
                    &format!("caches/{index}/properties"),
                    lines(&place) + &lines(&[("size", size), ("cache_line_size", 64)]),
                );
            }
            // A link from the host would tell ROCr that the host can map a GPU's memory.
            for (link, other) in
                (0..=self.devices).filter(|&other| node != 0 && other != node).enumerate()
            {
                // Type 2 is PCIe and 11 XGMI, over which GPUs reach each other's memory.
                let (kind, weight) = if other == 0 { (2, 20) } else { (11, 15) };
                let ends = [
                    ("type", kind),
                    ("node_from", node as u64),
                    ("node_to", other as u64),
                    ("weight", weight),
                    ("flags", 1),
                ];
                add(&format!("io_links/{link}/properties"), lines(&ends));
            }
        }

        let places = [TOPOLOGY, "sys/class/kfd/kfd/topology"].into_iter();
        let mut files: Vec<_> = places
            .flat_map(|place| {
                topology.iter().map(move |(name, text)| (format!("{place}/{name}"), text.clone()))
            })
            .collect();
        files.extend((0..self.devices).map(|device| {
            (format!("dev/dri/renderD{}", FIRST_RENDER_MINOR + device), String::new())
        }));
        files.push(("dev/kfd".into(), String::new()));
        files.push(("sys/module/amdgpu/initstate".into(), "live\n".into()));
        files.push(("sys/module/amdgpu/refcnt".into(), "0\n".into()));
        files.push(("sys/module/amdgpu/holders/.none".into(), String::new()));
        files.push(("proc/modules".into(), modules()));
        files.push((MODEL_FILE.into(), format!("{} {}", self.target, self.devices)));
        files
    }

    fn host_properties(&self) -> String {
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
        lines(&[
            ("cpu_cores_count", cores),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", 0),
            ("cpu_core_id_base", 0),
            ("gfx_target_version", 0),
            ("drm_render_minor", 0),
        ])
    }

    fn gpu_properties(&self, device: usize) -> String {
        const DOORBELL_TYPE_2: u64 = 2 << 12;
        const SRAM_ECC: u64 = 1 << 26;
        let processor = self.target.processor;
        let [major, minor, step] =
            [processor.version.major, processor.version.minor, processor.version.step]
                .map(u64::from);
        let simds_per_unit = if major < 10 { 4 } else { 2 };
        let has_ecc = processor.supports_sramecc && self.target.sramecc != Feature::Off;
        lines(&[
            ("cpu_cores_count", 0),
            ("simd_count", Self::COMPUTE_UNITS * simds_per_unit),
            ("mem_banks_count", 1),
            ("caches_count", CACHE_KIB.len() as u64),
            ("io_links_count", self.devices as u64),
            ("simd_id_base", first_simd(device)),
            ("max_waves_per_simd", processor.max_waves_per_simd().into()),
            ("lds_size_in_kb", (processor.max_lds_bytes() >> 10).into()),
            ("gds_size_in_kb", 0),
            ("num_gws", 0),
            ("wave_front_size", processor.wave_size.into()),
            ("array_count", 8),
            ("simd_arrays_per_engine", if major < 10 { 1 } else { 2 }),
            ("cu_per_simd_array", Self::COMPUTE_UNITS / 8),
            ("simd_per_cu", simds_per_unit),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", major * 10000 + minor * 100 + step),
            ("vendor_id", 0x1002),
            // No real chip's, so that ROCr goes by the version above.
            ("device_id", 0xffff),
            ("location_id", (1 + device as u64) << 8),
            ("domain", 0),
            ("drm_render_minor", (FIRST_RENDER_MINOR + device) as u64),
            ("hive_id", u64::from(self.devices > 1)),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", if self.devices > 1 { 2 } else { 0 }),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", (wave_cpu::CYCLE_KHZ / 1000).into()),
            ("local_mem_size", 0),
            ("fw_version", 100),
            ("sdma_fw_version", 100),
            ("capability", DOORBELL_TYPE_2 | if has_ecc { SRAM_ECC } else { 0 }),
            ("unique_id", 1 + device as u64),
            ("num_xcc", 1),
        ])
    }
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

fn first_simd(device: usize) -> u64 {
    (1 << 31) + 4096 * device as u64
}

/// The host's kernel modules and the driver, for programs that ask `lsmod`, as older `rocminfo` does.
fn modules() -> String {
    let loaded = fs::read_to_string("/proc/modules").unwrap_or_default();
    let others =
        loaded.lines().filter_map(|line| line.split(' ').next()).filter(|&name| name != "amdgpu");
    others.chain(["amdgpu"]).map(|name| format!("{name} 0 0 - Live 0x0\n")).collect()
}

fn host_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}
