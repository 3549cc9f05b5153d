//! Generates this version's exports.

fn main() -> std::io::Result<()> {
    hip_exports::Library::Runtime(7).build()
}
