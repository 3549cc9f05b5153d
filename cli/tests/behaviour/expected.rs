//! The failures that are known, by subject and compiler. One that passes fails the suite, so the
//! list cannot go stale.

use crate::compiler;
use crate::subject::Subject;

const LIST: &str = include_str!("expected-failures.txt");

struct Expected {
    subjects: Vec<Subject>,
    conditions: &'static str,
    prefix: &'static str,
    reason: &'static str,
}

impl Expected {
    fn all() -> impl Iterator<Item = Self> {
        LIST.lines().filter(|line| !line.starts_with('#')).map(|line| {
            match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
                [subjects, conditions, prefix, reason] if !reason.is_empty() => Self {
                    subjects: subjects.split(',').map(Subject::named).collect(),
                    conditions,
                    prefix,
                    reason,
                },
                _ => panic!("bad row in expected-failures.txt: {line}"),
            }
        })
    }

    fn covers(&self, name: &str) -> bool {
        name.strip_prefix(self.prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    }
}

/// Turns the outcome of the named test into its verdict.
pub fn judge(name: &str, subject: Subject, outcome: Result<(), String>) -> Result<(), String> {
    let release = compiler::release()?;
    let vectors = if is_x86_feature_detected!("avx512f") { "avx512" } else { "avx2" };
    let expected = Expected::all().find(|row| {
        row.covers(name)
            && row.subjects.contains(&subject)
            && row.conditions.split(' ').all(|word| ["*", &release, vectors].contains(&word))
    });
    match (expected, outcome) {
        (None, outcome) => outcome,
        (Some(_), Err(_)) => Ok(()),
        (Some(row), Ok(())) => Err(format!("it passed, but is listed as failing: {}", row.reason)),
    }
}

/// Checks that each row is about some case.
pub fn check_list(names: &[String]) -> Result<(), String> {
    match Expected::all().find(|row| {
        !names.iter().any(|name| row.covers(name) || row.prefix.starts_with(&format!("{name}::")))
    }) {
        Some(row) => Err(format!("expected-failures.txt lists {}, which is no test", row.prefix)),
        None => Ok(()),
    }
}
