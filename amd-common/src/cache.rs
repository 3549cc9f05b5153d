//! Compilers' results on disk. The cache is disposable: whatever goes wrong with it only costs a compilation.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

/// When the cache is larger, the entries that were used longest ago go until half of this is left.
const MAX_BYTES: u64 = 1 << 30;

/// The cache is measured about once for every so many bytes that are written to it.
const BYTES_BETWEEN_TRIMS: u32 = 8 << 20;

/// Where the user's caches go unless a setting says otherwise.
pub fn default_dir() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(caches.join("anyhip"))
}

/// A directory of entries, which any number of processes may share.
#[derive(Clone, Debug)]
pub struct Cache {
    dir: PathBuf,
}

impl Cache {
    /// The cache in `dir`, which is made at the first write.
    pub fn new(dir: PathBuf) -> Cache {
        Cache { dir }
    }

    /// The entry for `key`, unless it is absent or damaged.
    pub fn read(&self, key: &blake3::Hash) -> Option<Vec<u8>> {
        // An entry starts with its checksum, which is keyed by its name.
        let mut entry = fs::read(self.dir.join(key.to_hex().as_str())).ok()?;
        let object = entry.split_off(blake3::OUT_LEN.min(entry.len()));
        (blake3::keyed_hash(key.as_bytes(), &object).as_bytes()[..] == entry).then_some(object)
    }

    /// Replaces the entry for `key`, atomically, if the directory can be written.
    pub fn write(&self, key: &blake3::Hash, object: &[u8]) {
        // The key is as good as a random number, which spares the processes a shared counter.
        let [a, b, c, d, ..] = *key.as_bytes();
        let chance = u32::from_le_bytes([a, b, c, d]) % BYTES_BETWEEN_TRIMS;
        if (chance as usize) < object.len().next_multiple_of(4096) {
            let _ = self.trim(MAX_BYTES);
        }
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
