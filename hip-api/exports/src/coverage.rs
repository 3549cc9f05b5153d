//! `docs/api-coverage.md`.

use crate::{Export, Library, MAJOR_VERSIONS};

const INTRODUCTION: &str = "# API coverage

<!-- @generated from hip-api/exports/exports.txt by `UPDATE_DOCS=1 cargo test -p hip-exports` -->

Each library exports what AMD's library of the same soname does, with the same symbol versions, so
every program links. A function that is not implemented names itself on standard error, once, and
returns `hipErrorNotSupported`. The few with another return type give the text `not supported`, or zero.

| Library | Exports | Implemented |
|---|---|---|
";

/// The text of the coverage page.
pub fn coverage_page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for library in Library::all() {
        let exports = library.exports();
        let implemented = exports.iter().filter(|export| export.is_implemented()).count();
        page += &format!("| `{}` | {} | {implemented} |\n", library.soname(), exports.len());
    }
    for (heading, implemented) in [("Implemented", true), ("Not implemented", false)] {
        page +=
            &format!("\n## {heading}\n\n| Function | Symbol version | Sonames |\n|---|---|---|\n");
        let listed = Export::all().filter(|export| export.is_implemented() == implemented);
        page.extend(listed.filter_map(row));
    }
    page
}

fn row(export: Export) -> Option<String> {
    let majors = MAJOR_VERSIONS.iter().filter(|&&major| export.is_in(major));
    let majors = majors.map(u8::to_string).collect::<Vec<_>>().join(", ");
    (!majors.is_empty()).then(|| format!("| `{}` | {} | {majors} |\n", export.name, export.node))
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    #[test]
    fn the_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/api-coverage.md");
        let page = super::coverage_page();
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, &page).unwrap();
        }
        let current = fs::read_to_string(path).is_ok_and(|text| text == page);
        assert!(current, "run `UPDATE_DOCS=1 cargo test -p hip-exports`");
    }
}
