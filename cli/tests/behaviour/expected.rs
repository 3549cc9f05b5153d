//! The failures that are known, by backend and compiler. One that passes fails the suite, so the
//! list cannot go stale.

use std::env;

use crate::compiler;

const LIST: &str = include_str!("expected-failures.txt");

struct Expected {
    backend: &'static str,
    release: &'static str,
    prefix: &'static str,
    reason: &'static str,
}

impl Expected {
    fn all() -> impl Iterator<Item = Self> {
        LIST.lines().filter(|line| !line.starts_with('#')).map(|line| {
            match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
                [backend, release, prefix, reason] if !reason.is_empty() => {
                    Self { backend, release, prefix, reason }
                }
                _ => panic!("bad row in expected-failures.txt: {line}"),
            }
        })
    }

    fn covers(&self, name: &str) -> bool {
        name.strip_prefix(self.prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    }
}

/// The backend under test. The suite names one even when the user does not.
pub fn backend() -> String {
    env::var("ANYHIP_BACKEND").unwrap_or_else(|_| "pal-cpu".into())
}

/// Turns the outcome of the named test into its verdict.
pub fn judge(name: &str, outcome: Result<(), String>) -> Result<(), String> {
    let (backend, release) = (backend(), compiler::release()?);
    let expected = Expected::all().find(|row| {
        row.covers(name)
            && ["*", &backend].contains(&row.backend)
            && ["*", &release].contains(&row.release)
    });
    match (expected, outcome) {
        (None, outcome) => outcome,
        (Some(_), Err(_)) => Ok(()),
        (Some(row), Ok(())) => Err(format!("it passed, but is listed as failing: {}", row.reason)),
    }
}

/// Checks that each row is about some test.
pub fn check_list(names: &[String]) -> Result<(), String> {
    match Expected::all().find(|row| !names.iter().any(|name| row.covers(name))) {
        Some(row) => Err(format!("expected-failures.txt lists {}, which is no test", row.prefix)),
        None => Ok(()),
    }
}
