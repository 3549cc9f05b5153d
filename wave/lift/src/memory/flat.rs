//! Flat, global and scratch instructions.

use wave_decode::{Flat, Policy};
use wave_ir::{Op, Space, Type};

use super::Action;
use crate::wave::Wave;

/// The scope of a device. A narrower one is a workgroup's, and a workgroup stays on one host thread.
const DEVICE_SCOPE: u8 = 2;

impl Wave<'_> {
    pub(crate) fn flat(&mut self, segment: &str, name: &str, flat: &Flat) -> Option<()> {
        if matches!(name, "inv" | "wb" | "wbinv") {
            if matches!(flat.policy, Policy::Scoped { scope: DEVICE_SCOPE.., .. }) {
                self.b.effect(Op::Fence, &[]);
            }
            return Some(());
        }
        let (space, address) = match (segment, flat.saddr) {
            ("scratch", _) => {
                (Space::Private, self.offset_from(flat.saddr)? + self.offset_from(flat.address)?)
            }
            ("global", Some(base)) => {
                let offset = if name.contains("addtid") {
                    self.lane_id() << 2
                } else {
                    self.offset_from(flat.address)?
                };
                (Space::Global, self.read_uniform(base, Type::B64)? + offset.zext())
            }
            ("global", None) => (Space::Global, self.read_words(flat.address?, 0, Type::B64)?),
            _ => (Space::Flat, self.read_words(flat.address?, 0, Type::B64)?),
        };
        let action = match name {
            "load_tr_b64" => {
                return self.transpose_from_global(8, address + flat.offset, flat.vdst?);
            }
            "load_tr_b128" => {
                return self.transpose_from_global(16, address + flat.offset, flat.vdst?);
            }
            _ => Action::parse(name, flat.data, flat.vdst, flat.policy, flat.offset)?,
        };
        self.access_at(action, space, address + flat.offset)
    }
}
