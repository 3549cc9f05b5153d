//! A cached result is used only while all that went into it is the same.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use backend_null::{Compiled, Config, NullBackend, Source};
use tempfile::TempDir;

use crate::{gfx90a, kernels};

struct Cached(TempDir);

impl Cached {
    fn new() -> Self {
        Self(TempDir::with_prefix("caché ").unwrap())
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).map(|()| path).unwrap()
    }

    fn include(&self, dir: &str) -> String {
        format!("-I{}", self.0.path().join(dir).display())
    }

    /// The result, and whether it came from the cache, which a miss would have written to.
    fn compile(&self, source: &Source) -> (Compiled, bool) {
        let dir = self.0.path().join("cache");
        let entries = || {
            let files = fs::read_dir(dir.join("comgr"))
                .into_iter()
                .flatten()
                .map(|file| file.unwrap().metadata().unwrap());
            files.map(|file| (file.ino(), file.ctime_nsec())).collect::<Vec<_>>()
        };
        let (before, config) =
            (entries(), Config { cache_dir: Some(dir.clone()), ..Config::default() });
        let compiled =
            NullBackend::new(config).device("gfx90a".parse().unwrap()).compile(source).unwrap();
        (compiled, entries() == before)
    }

    /// Checks that the source gives a kernel of this name, by compiling and then from the cache.
    #[track_caller]
    fn gives(&self, source: &Source, name: &str) {
        let (first, second) = (self.compile(source), self.compile(source));
        assert_eq!((kernels(&first.0), first.1, second.1), (vec![name.into()], false, true));
        assert!(first.0 == second.0);
    }
}

const NAMED: &str = "#include <sub/name.h>\nextern \"C\" __global__ void NAME() {}";

#[test]
fn options_and_headers_in_memory_count() {
    let (cache, source) = (Cached::new(), Source::text("k", NAMED));
    cache.gives(&source.clone().header("sub/name.h", "#define NAME a"), "a");
    cache.gives(&source.clone().header("sub/name.h", "#define NAME b"), "b");
    cache.gives(&source.clone().header("sub/name.h", "").options(["-DNAME=c"]), "c");
    cache.gives(&source.header("sub/name.h", "").options(["-DNAME=d"]), "d");
}

#[test]
fn headers_on_disk_count_and_so_do_new_ones() {
    let cache = Cached::new();
    let source =
        Source::text("k", NAMED).options([cache.include("first"), cache.include("second")]);
    cache.write("second/sub/name.h", "#define NAME a");
    cache.gives(&source, "a");
    cache.write("second/sub/name.h", "#define NAME b");
    cache.gives(&source, "b");

    cache.write("second/unrelated.h", "");
    cache.write("second/sub/name.h", "#define NAME b");
    assert!(cache.compile(&source).1);

    let shadow = "#if __has_include(\"extra.h\")\n#define NAME d\n#else\n#define NAME c\n#endif";
    cache.write("first/sub/name.h", shadow);
    cache.gives(&source, "c");
    cache.write("first/sub/extra.h", "");
    cache.gives(&source, "d");
}

#[test]
fn a_file_counts_with_its_neighbours() {
    let cache = Cached::new();
    let text =
        "#include <hip/hip_runtime.h>\n#include \"name.h\"\nextern \"C\" __global__ void NAME() {}";
    let source = Source::file(cache.write("src/k.hip", text)).options([cache.include("inc")]);
    cache.write("inc/name.h", "#define NAME a");
    cache.gives(&source, "a");
    cache.write("src/name.h", "#define NAME b");
    cache.gives(&source, "b");
}

#[test]
fn the_time_of_day_is_never_cached() {
    let cache = Cached::new();
    cache.compile(&Source::text("k", "__device__ char built[] = __TIME__;").options(["-g"]));
    assert!(!cache.0.path().join("cache").exists());
}

#[test]
fn the_precompiled_header_changes_neither_code_nor_diagnostics() {
    let cache = Cached::new();
    for index in 0..15 {
        let text = format!(
            "template <class T> __global__ void k(T *x) {{ int unused; x[threadIdx.x] = powf(*x, {index}.5f) + atomicAdd(x, SIZE); }}"
        );
        let source =
            Source::text("k", text).name_expression("k<float>").options(["-DSIZE=2", "-Wall"]);
        let (compiled, _) = cache.compile(&source);
        assert!(index < 12 || compiled == gfx90a().compile(&source).unwrap(), "{index}");
    }
    let entries = fs::read_dir(cache.0.path().join("cache/comgr")).unwrap();
    assert_eq!(
        entries.filter(|entry| entry.as_ref().unwrap().metadata().unwrap().len() > 1 << 20).count(),
        1
    );
}
