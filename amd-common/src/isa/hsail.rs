//! The names that targets had for AMD's HSAIL compiler, which knew nothing of target ids.

use super::{Feature, TargetId};

impl TargetId {
    /// The target's legacy HSAIL name, if that compiler knew it.
    pub fn hsail_name(&self) -> Option<&'static str> {
        use Feature::{Any, Off, On};
        let name = self.processor.name;
        match (name, self.sramecc, self.xnack) {
            ("gfx802" | "gfx803", ..) | ("gfx801" | "gfx810", _, On) => Some(name),
            // For gfx9, the next number up stood for the same chip with xnack.
            ("gfx900" | "gfx902" | "gfx904" | "gfx906" | "gfx90c", Any | Off, Off) => Some(name),
            ("gfx900", ..) => Some("gfx901"),
            ("gfx902", ..) => Some("gfx903"),
            ("gfx904", ..) => Some("gfx905"),
            ("gfx906", Any | Off, _) => Some("gfx907"),
            ("gfx90c", _, On) => Some("gfx90d"),
            (_, _, Any | Off) if self.processor.version.major >= 10 => {
                (!self.processor.is_generic).then_some(name)
            }
            _ => None,
        }
    }

    /// The target that an HSAIL name stands for, with its xnack mode stated if it has one.
    pub fn from_hsail_name(name: &str) -> Option<Self> {
        let named = Self::all().filter(|target| target.hsail_name() == Some(name));
        named.min_by_key(|target| target.xnack == Feature::Any)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_depend_on_the_modes() {
        for (target, name) in [
            ("gfx801", None),
            ("gfx803", Some("gfx803")),
            ("gfx900", Some("gfx901")),
            ("gfx900:xnack-", Some("gfx900")),
            ("gfx906:sramecc-:xnack+", Some("gfx907")),
            ("gfx906:sramecc+:xnack-", None),
            ("gfx90a", None),
            ("gfx90c", None),
            ("gfx90c:xnack+", Some("gfx90d")),
            ("gfx1010:xnack-", Some("gfx1010")),
            ("gfx1010:xnack+", None),
            ("gfx1201", Some("gfx1201")),
            ("gfx11-generic", None),
        ] {
            assert_eq!(target.parse::<TargetId>().unwrap().hsail_name(), name, "{target}");
        }
        assert_eq!(TargetId::from_hsail_name("gfx901"), "gfx900:xnack+".parse().ok());
    }
}
