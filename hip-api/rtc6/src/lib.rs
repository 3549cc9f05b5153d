//! `libhiprtc.so.6`.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
