//! The table of `libamdhip64`'s exports, and what is generated from it: each library's symbols,
//! their versions, and the coverage page.

mod coverage;
mod library;

pub use coverage::coverage_page;
pub use library::Library;

/// The major versions for which a `libamdhip64` is built.
pub const MAJOR_VERSIONS: [u8; 3] = [5, 6, 7];

/// The version that the bare `.so` names are.
const DEFAULT_MAJOR: u8 = 6;

/// The major versions for which a `libhiprtc` is built.
pub const RTC_MAJOR_VERSIONS: [u8; 3] = [5, 6, 7];

/// One row of `exports.txt`.
#[derive(Clone, Copy, Debug)]
pub struct Export {
    /// The symbol.
    pub name: &'static str,
    /// Its version node, such as `hip_4.2`.
    pub node: &'static str,
    /// The first and last major version that has it.
    majors: (u8, u8),
    /// The function of `hip-abi` that serves it.
    handler: &'static str,
}

impl Export {
    /// The exports of `libamdhip64.so.<major>`.
    pub fn of(major: u8) -> impl Iterator<Item = Self> {
        Self::all().filter(move |export| export.is_in(major))
    }

    fn all() -> impl Iterator<Item = Self> {
        let rows = include_str!("../exports.txt").lines().filter(|line| !line.starts_with('#'));
        rows.map(|row| Self::parse(row).unwrap_or_else(|| panic!("bad row in exports.txt: {row}")))
    }

    fn parse(row: &'static str) -> Option<Self> {
        let mut columns = row.split_whitespace();
        let (name, node) = (columns.next()?, columns.next()?);
        let (first, last) = columns.next()?.split_once('-')?;
        let majors = (first.parse().ok()?, last.parse().ok()?);
        let handler = columns.next().unwrap_or("missing::status");
        columns.next().is_none().then_some(Self { name, node, majors, handler })
    }

    fn is_in(&self, major: u8) -> bool {
        (self.majors.0..=self.majors.1).contains(&major)
    }

    /// Whether it does more than say that it is not supported.
    pub fn is_implemented(&self) -> bool {
        !self.handler.starts_with("missing::")
    }
}
