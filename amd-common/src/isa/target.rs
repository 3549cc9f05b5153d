//! Target ids, such as `gfx90a:sramecc+:xnack-`, and which code runs on which device.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use super::Processor;

/// The state of a processor mode (xnack or sramecc).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Feature {
    /// Not stated. Code runs in either mode; a device runs code built for either.
    #[default]
    Any,
    /// Written `-`.
    Off,
    /// Written `+`.
    On,
}

impl Feature {
    fn agrees_with(self, other: Self) -> bool {
        self == Self::Any || other == Self::Any || self == other
    }
}

/// A processor with its modes: what code is built for, or what a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TargetId {
    /// The processor.
    pub processor: &'static Processor,
    /// Error correction in on-chip memory.
    pub sramecc: Feature,
    /// Replay of memory accesses after a page fault.
    pub xnack: Feature,
}

/// Why some text is not a target id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// The part before the first colon is not in the ISA table.
    #[error("`{}` is not a known AMD GPU processor; {}", .0.escape_debug(), advice(.0))]
    UnknownProcessor(String),
    /// A feature is misspelt, repeated or lacks its sign.
    #[error("`{0}` is not valid here: a target takes one of xnack+/- and one of sramecc+/-")]
    BadFeature(String),
    /// The processor does not have the feature.
    #[error("{processor} has no {feature} mode")]
    UnsupportedFeature {
        /// The processor that was named.
        processor: &'static Processor,
        /// The feature that it lacks.
        feature: &'static str,
    },
}

/// What to write in place of a name that is not a processor's.
fn advice(name: &str) -> String {
    if let Some(target) = TargetId::from_hsail_name(name) {
        return format!("it is the legacy HSAIL name of {target}");
    }
    let typed: String = name.chars().take(32).flat_map(char::to_lowercase).collect();
    let typed = typed.trim_start_matches("gfx");
    let distance = |name: &&str| {
        let known = name.trim_start_matches("gfx");
        let shared = known.bytes().zip(typed.bytes()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(typed, known), Reverse(shared))
    };
    let mut names: Vec<_> = Processor::all().iter().map(|processor| processor.name).collect();
    names.sort_by_cached_key(distance);
    let tied = names.iter().take_while(|name| distance(name).0 == distance(&names[0]).0).count();
    format!("the nearest names are {}", names[..tied.clamp(3, 8)].join(", "))
}

impl TargetId {
    /// What AMD's tools print for an agent that is no GPU. Wherever targets are listed, it is passed over.
    pub const PLACEHOLDER: &str = "gfx000";

    /// The ISA table: each processor, in each state of the modes that it has.
    pub fn all() -> impl Iterator<Item = Self> {
        let states = |supported| {
            [Feature::Any, Feature::Off, Feature::On].into_iter().take(if supported {
                3
            } else {
                1
            })
        };
        Processor::all().iter().flat_map(move |processor| {
            states(processor.supports_sramecc).flat_map(move |sramecc| {
                states(processor.supports_xnack).map(move |xnack| Self {
                    processor,
                    sramecc,
                    xnack,
                })
            })
        })
    }

    /// Reads the targets in text that separates them with commas, semicolons or white space, as
    /// CMake and `rocm_agent_enumerator` do.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, TargetError> {
        let names = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
        names.filter(|name| !["", Self::PLACEHOLDER].contains(name)).map(str::parse).collect()
    }

    /// The target that leaves both modes unstated.
    pub const fn new(processor: &'static Processor) -> Self {
        Self { processor, sramecc: Feature::Any, xnack: Feature::Any }
    }

    /// Whether code built for this target runs on `device`.
    pub fn runs_on(&self, device: &TargetId) -> bool {
        self.fit(device).is_some()
    }

    /// How well code built for this target suits `device`, if it runs there. Greater is better: an
    /// exact processor beats a generic one, then each mode that equals the device's counts.
    pub fn fit(&self, device: &TargetId) -> Option<u8> {
        let exact = self.processor == device.processor;
        let runs = (exact || device.processor.generic_family() == Some(self.processor))
            && self.xnack.agrees_with(device.xnack)
            && self.sramecc.agrees_with(device.sramecc);
        runs.then(|| {
            4 * u8::from(exact)
                + 2 * u8::from(self.xnack == device.xnack)
                + u8::from(self.sramecc == device.sramecc)
        })
    }
}

impl FromStr for TargetId {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let processor =
            Processor::from_name(name).ok_or_else(|| TargetError::UnknownProcessor(name.into()))?;
        let mut target = Self::new(processor);
        for part in parts {
            let (slot, feature, supported) = match part.strip_suffix(['+', '-']) {
                Some("xnack") if target.xnack == Feature::Any => {
                    (&mut target.xnack, "xnack", processor.supports_xnack)
                }
                Some("sramecc") if target.sramecc == Feature::Any => {
                    (&mut target.sramecc, "sramecc", processor.supports_sramecc)
                }
                _ => return Err(TargetError::BadFeature(part.into())),
            };
            if !supported {
                return Err(TargetError::UnsupportedFeature { processor, feature });
            }
            *slot = if part.ends_with('+') { Feature::On } else { Feature::Off };
        }
        Ok(target)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor.name)?;
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match state {
                Feature::Any => {}
                Feature::Off => write!(f, ":{name}-")?,
                Feature::On => write!(f, ":{name}+")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(code: &str, device: &str) -> Option<u8> {
        code.parse::<TargetId>().unwrap().fit(&device.parse().unwrap())
    }

    #[test]
    fn prints_features_in_canonical_order() {
        let target: TargetId = "gfx90a:xnack-:sramecc+".parse().unwrap();
        assert_eq!(target.to_string(), "gfx90a:sramecc+:xnack-");
    }

    #[test]
    fn refuses_malformed_ids() {
        for text in ["", "gfx91a", "gfx90a:", "gfx90a:xnack", "gfx90a:xnack+:xnack-"] {
            assert!(text.parse::<TargetId>().is_err(), "{text}");
        }
        let error = "gfx1030:xnack+".parse::<TargetId>().unwrap_err();
        assert_eq!(error.to_string(), "gfx1030 has no xnack mode");
    }

    #[test]
    fn unknown_names_get_the_nearest() {
        let message = |text: &str| text.parse::<TargetId>().unwrap_err().to_string();
        assert!(message("gfx90A").contains("names are gfx90a, "));
        assert!(message("942").contains("names are gfx942, "));
        assert!(message("gfx1021").contains("gfx1201"));
        assert!(message("gfx1104").ends_with("names are gfx1100, gfx1101, gfx1102, gfx1103"));
        assert!(message("gfx907").ends_with("legacy HSAIL name of gfx906:xnack+"));
    }

    #[test]
    fn every_entry_of_the_table_parses_back() {
        assert_eq!(TargetId::all().filter(|target| target.processor.name == "gfx90a").count(), 9);
        for target in TargetId::all() {
            assert_eq!(target.to_string().parse(), Ok(target));
        }
    }

    #[test]
    fn lists_pass_over_the_placeholder() {
        let listed = TargetId::parse_list("gfx000\r\ngfx90a:xnack-;gfx1030, gfx906\n").unwrap();
        let names: Vec<_> = listed.iter().map(TargetId::to_string).collect();
        assert_eq!(names, ["gfx90a:xnack-", "gfx1030", "gfx906"]);
    }

    #[test]
    fn stated_modes_must_agree() {
        assert_eq!(fit("gfx90a:xnack+", "gfx90a:xnack-"), None);
        assert_eq!(fit("gfx90a:sramecc-", "gfx90a:sramecc+:xnack-"), None);
        assert!(fit("gfx90a:xnack+", "gfx90a").is_some());
        assert!(fit("gfx90a:xnack-", "gfx90a:xnack-") > fit("gfx90a", "gfx90a:xnack-"));
    }

    #[test]
    fn generic_code_runs_on_its_family_but_ranks_lower() {
        assert_eq!(fit("gfx9-generic", "gfx90a"), None);
        assert_eq!(fit("gfx1030", "gfx1031"), None);
        assert!(fit("gfx10-3-generic", "gfx1031").is_some());
        assert!(fit("gfx906", "gfx906:xnack-") > fit("gfx9-generic:xnack-", "gfx906:xnack-"));
    }
}
