//! Look-up by name without copying the names, of which a library has megabytes.

use std::hash::BuildHasher;

use bytes::Bytes;
use rustc_hash::FxBuildHasher;

/// A map from names that lie in a code object. The first of two equal names wins.
#[derive(Debug)]
pub(super) struct NameIndex<T> {
    /// Sorted by the hash of the name.
    entries: Vec<(u64, Bytes, T)>,
}

impl<T> NameIndex<T> {
    pub fn new(named: impl IntoIterator<Item = (Bytes, T)>) -> Self {
        let mut entries: Vec<_> =
            named.into_iter().map(|(name, value)| (hash(&name), name, value)).collect();
        entries.sort_by_key(|entry| entry.0);
        Self { entries }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        let wanted = hash(name.as_bytes());
        self.entries[self.entries.partition_point(|entry| entry.0 < wanted)..]
            .iter()
            .take_while(|entry| entry.0 == wanted)
            .find_map(|(_, key, value)| (key == name).then_some(value))
    }
}

/// Only the ends of a very long name count, so that names which overlap in a string table cannot
/// make indexing quadratic.
fn hash(name: &[u8]) -> u64 {
    let end = name.len().min(1024);
    FxBuildHasher.hash_one((name.len(), &name[..end], &name[end.max(name.len() - end)..]))
}
