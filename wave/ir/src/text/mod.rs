//! The text form: `Display` prints a function and `FromStr` reads it back.

mod parse;
mod print;

pub use parse::ParseError;
