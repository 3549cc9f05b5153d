//! What the machine says about itself. Whatever it does not say is left unknown, not made up.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

pub(super) struct Host {
    pub model: String,
    pub l2_cache_bytes: u32,
    /// The machine's memory, or the limit of the process's control group if that is less.
    pub memory: usize,
    /// What the machine had to spare when it was probed.
    pub available_memory: usize,
}

impl Host {
    pub fn probe() -> Self {
        let (cpu, memory) = (beginning("/proc/cpuinfo"), beginning("/proc/meminfo"));
        let system = rustix::system::sysinfo();
        let installed = (system.totalram * u64::from(system.mem_unit)) as usize;
        let l2_cache = beginning("/sys/devices/system/cpu/cpu0/cache/index2/size");
        Self {
            model: field(&cpu, "model name").unwrap_or("unknown processor").into(),
            l2_cache_bytes: number(&l2_cache).unwrap_or(0) as u32 * 1024,
            memory: control_group_limits().into_iter().fold(installed, usize::min),
            available_memory: (field(&memory, "MemAvailable").and_then(number))
                .map_or(installed, |kibibytes| kibibytes * 1024),
        }
    }
}

/// The memory limits of the process's control group and of those above it.
fn control_group_limits() -> Vec<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
        let files = ancestors.map(|group| Path::new(root).join(group).join(file));
        limits.extend(files.filter_map(|file| number(&beginning(file))));
    }
    limits
}

/// The kernel makes these files as they are read, and all of `/proc/cpuinfo` takes milliseconds.
fn beginning(path: impl AsRef<Path>) -> String {
    let mut bytes = [0; 1024];
    let size = File::open(path).and_then(|mut file| file.read(&mut bytes)).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..size]).into()
}

/// The value of the first `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// The whole number at the start of `text`.
fn number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
