//! `libamdhip64.so.7`.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
