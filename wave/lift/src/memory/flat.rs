//! Flat, global and scratch instructions.

use wave_decode::Flat;
use wave_ir::{Space, Type};

use super::Action;
use crate::wave::Wave;

impl Wave<'_> {
    pub(crate) fn flat(&mut self, segment: &str, name: &str, flat: &Flat) -> Option<()> {
        let action =
            Action::parse(name, flat.data, flat.vdst, [flat.glc, flat.slc, flat.scc], flat.offset)?;
        let (space, address) = match (segment, flat.saddr) {
            ("scratch", _) => {
                (Space::Private, self.offset_from(flat.saddr)? + self.offset_from(flat.address)?)
            }
            ("global", Some(base)) => (
                Space::Global,
                self.read_uniform(base, Type::B64)? + self.offset_from(flat.address)?.zext(),
            ),
            ("global", None) => (Space::Global, self.read_words(flat.address?, 0, Type::B64)?),
            _ => (Space::Flat, self.read_words(flat.address?, 0, Type::B64)?),
        };
        self.access_at(action, space, address + flat.offset)
    }
}
