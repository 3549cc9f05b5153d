//! `hipLinkState_t`, which is hiprtc's linker under other names and with other statuses.

use crate::params::{Address, Out, Text};
use crate::registry::{Handle, Handled};
use crate::rtc::link::{self, Linker};
use crate::rtc::{self, RtcStatus};
use crate::shim::Call;
use crate::status::{Result, Status};

fn converted(outcome: rtc::Result) -> Result {
    outcome.map_err(|status| match status {
        RtcStatus::ProgramCreationFailure | RtcStatus::Linking => Status::InvalidConfiguration,
        RtcStatus::InternalError => Status::Unknown,
        _ => Status::InvalidValue,
    })
}

fn find(handle: Handle) -> Result<crate::registry::Ref<Linker>> {
    Linker::registry().get(handle).map_err(|_| Status::InvalidHandle)
}

pub fn create(option_count: u32, options: Address, values: Address, out: Out<Handle>) -> Result {
    converted(link::create(option_count, options, values, out))
}

pub fn destroy(handle: Handle) -> Result {
    converted(link::destroy(handle))
}

pub fn add_file(handle: Handle, input_type: u32, path: Text) -> Result {
    converted(link::add_file(find(handle)?, input_type, path))
}

pub fn add_data(
    handle: Handle,
    input_type: u32,
    image: Address,
    size: usize,
    name: Address,
) -> Result {
    converted(link::add_data(find(handle)?, input_type, image, size, name))
}

pub fn complete(handle: Handle, code: Out<*const u8>, size: Out<usize>, call: Call) -> Result {
    converted(link::complete(find(handle)?, code, size, call))
}
