//! `libhiprtc.so.5`.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
