//! Target ids, such as `gfx90a:sramecc+:xnack-`, and which code runs on which device.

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
    #[error("`{0}` is not a known AMD GPU processor (expected a name such as gfx90a or gfx1030)")]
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

impl TargetId {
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
