//! Compiled kernels on disk. The cache is disposable: whatever goes wrong with it only costs a compilation.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Once;

/// When the cache is larger, the entries that were used longest ago go until half of this is left.
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct Cache {
    dir: PathBuf,
    trimmed: Once,
}

impl Cache {
    pub(super) fn new(dir: PathBuf) -> Cache {
        Cache { dir: dir.join("cpu"), trimmed: Once::new() }
    }

    /// An entry is its checksum, which is keyed by its name, and then the object file.
    pub(super) fn read(&self, key: &blake3::Hash) -> Option<Vec<u8>> {
        let mut entry = fs::read(self.dir.join(key.to_hex().as_str())).ok()?;
        let object = entry.split_off(blake3::OUT_LEN.min(entry.len()));
        (blake3::keyed_hash(key.as_bytes(), &object).as_bytes()[..] == entry).then_some(object)
    }

    pub(super) fn write(&self, key: &blake3::Hash, object: &[u8]) {
        self.trimmed.call_once(|| drop(self.trim(MAX_BYTES)));
        let _ = self.try_write(key, object);
    }

    fn try_write(&self, key: &blake3::Hash, object: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(blake3::keyed_hash(key.as_bytes(), object).as_bytes())?;
        file.write_all(object)?;
        file.persist(self.dir.join(key.to_hex().as_str()))?;
        Ok(())
    }

    fn trim(&self, max_bytes: u64) -> io::Result<()> {
        let is_ours = |entry: &fs::DirEntry| {
            blake3::Hash::from_hex(entry.file_name().as_encoded_bytes()).is_ok()
        };
        let entries = fs::read_dir(&self.dir)?.flatten().filter(is_ours);
        let mut entries: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        let mut total: u64 = entries.iter().map(|(metadata, _)| metadata.len()).sum();
        if total > max_bytes {
            entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.atime()));
            while total > max_bytes / 2
                && let Some((metadata, path)) = entries.pop()
            {
                fs::remove_file(path)?;
                total -= metadata.len();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_entries_are_misses() {
        let dir = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::new(dir.path().join("caché dir")), blake3::hash(b"module"));
        assert_eq!(cache.read(&key), None);
        cache.write(&key, b"object");
        assert_eq!(cache.read(&key).as_deref(), Some(&b"object"[..]));

        let path = cache.dir.join(key.to_hex().as_str());
        let entry = fs::read(&path).unwrap();
        for length in [0, 10, entry.len() - 1] {
            fs::write(&path, &entry[..length]).unwrap();
            assert_eq!(cache.read(&key), None);
        }
    }

    #[test]
    fn trimming_halves_the_cache_and_spares_other_files() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(dir.path().into());
        let keys = [1, 2, 3, 4, 5].map(|byte| blake3::hash(&[byte]));
        keys.iter().for_each(|key| cache.write(key, &[0; 100 - blake3::OUT_LEN]));
        fs::write(cache.dir.join("notes"), [0; 1000]).unwrap();
        cache.trim(400).unwrap();
        assert_eq!(keys.iter().filter(|key| cache.read(key).is_some()).count(), 2);
        assert!(cache.dir.join("notes").exists());
    }
}
