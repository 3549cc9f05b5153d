//! Memory that other processes of the same user can open, given a few bytes that name it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use bytemuck::{Pod, Zeroable};
use rustix::fs::{MemfdFlags, memfd_create};

/// A file of `size` zeroes that is only in memory.
pub fn create(size: usize) -> io::Result<File> {
    let file = File::from(memfd_create(LABEL, MemfdFlags::CLOEXEC)?);
    file.set_len(size as u64).map(|()| file)
}

const LABEL: &str = "anyhip";

/// Names a file that was [created](create), for as long as its process keeps it open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct FileName {
    process: u32,
    descriptor: u32,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
}

impl FileName {
    /// The name of one of this process's files.
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self {
            process: std::process::id(),
            descriptor: file.as_raw_fd() as u32,
            inode: file.metadata()?.ino(),
        })
    }

    /// Whether this process gave the name.
    pub fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }

    /// Opens the file. A name that is stale or made up opens nothing else.
    pub fn open(&self) -> io::Result<File> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let is_shared_file =
            std::fs::read_link(&path)?.to_string_lossy().starts_with(&format!("/memfd:{LABEL} "));
        let file = is_shared_file
            .then(|| OpenOptions::new().read(true).write(true).open(path))
            .transpose()?;
        file.filter(|file| file.metadata().is_ok_and(|found| found.ino() == self.inode))
            .ok_or(io::ErrorKind::NotFound.into())
    }
}
