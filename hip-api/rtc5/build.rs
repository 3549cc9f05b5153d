//! Generates this version's exports.

fn main() -> std::io::Result<()> {
    hip_exports::Library::Rtc(5).build()
}
