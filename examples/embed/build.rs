//! Compiles `src/softplus.hip` for the targets in `GPU_TARGETS`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use backend_null::{NullBackend, Source, TargetId};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=GPU_TARGETS");
    let targets =
        TargetId::parse_list(&env::var("GPU_TARGETS").unwrap_or("gfx90a,gfx1030".into()))?;

    let source = Source::file("src/softplus.hip").options(["-Wall"]);
    let build = NullBackend::default().compile_all(&source, &targets, |_| {});
    let build = build.inspect_err(|error| eprintln!("{}{error}", error.log()))?;
    for line in build.targets.iter().flat_map(|(_, compiled)| compiled.log.lines()) {
        println!("cargo::warning={line}");
    }
    for file in build.dependencies(false) {
        println!("cargo::rerun-if-changed={}", file.display());
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("softplus.hipfb"),
        build.compressed_bundle()?,
    )?)
}
