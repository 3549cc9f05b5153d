//! Generates this version's exports.

fn main() -> std::io::Result<()> {
    hip_exports::build_library(6)
}
