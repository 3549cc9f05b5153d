//! `hiprtcLinkState`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use hip_api::offline::{CompileError, Compiled, LinkInput};
use parking_lot::Mutex;

use super::{Result, RtcStatus, compiler, explain, optional_string, options_in, strings, target};
use crate::params::{Address, Out, Text, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::Call;

// The values of `hiprtcJIT_option` that mean something on AMD GPUs, and those for logs.
const INFO_LOG: u32 = 3;
const INFO_LOG_SIZE: u32 = 4;
const ERROR_LOG: u32 = 5;
const ERROR_LOG_SIZE: u32 = 6;
const OPTIMISATION_LEVEL: u32 = 7;
const COMPILER_OPTIONS: u32 = 10000;
const COMPILER_OPTION_COUNT: u32 = 10001;

/// Far more than there are kinds of option.
const MAX_OPTIONS: u32 = 1024;

/// The values of `hiprtcJITInputType` for bitcode: plain, bundled, and in an archive.
const BITCODE_TYPES: [u32; 3] = [100, 101, 102];

pub struct Linker {
    options: Vec<OsString>,
    info_log: LogBuffer,
    error_log: LogBuffer,
    inputs: Mutex<Vec<LinkInput>>,
    /// Each result that was given out, which has to last as long as the linker.
    results: Mutex<Vec<Vec<u8>>>,
}

handled!(Linker, InvalidValue);

/// A buffer of the program's, and its size.
struct LogBuffer(Address, usize);

impl LogBuffer {
    /// Writes as much of `log` as fits, and says whether there is a buffer.
    fn write(&self, log: &str) -> bool {
        let Some(room) = self.1.checked_sub(1).filter(|_| self.0 != Address::NULL) else {
            return false;
        };
        let text = [&log.as_bytes()[..log.floor_char_boundary(room)], b"\0"].concat();
        // SAFETY: the C caller keeps a buffer of this size for as long as the linker.
        unsafe { ptr::copy_nonoverlapping(text.as_ptr(), self.0.pointer(), text.len()) };
        true
    }
}

pub fn create(option_count: u32, options: Address, values: Address, out: Out<Handle>) -> Result {
    require(option_count <= MAX_OPTIONS)?;
    // SAFETY: the C caller passes so many options and values.
    let (names, values) = unsafe {
        (
            options.slice::<u32>(option_count as usize)?,
            values.slice::<Address>(option_count as usize)?,
        )
    };
    let value = |wanted| names.iter().rposition(|&name| name == wanted).map(|index| values[index]);
    // A number is passed in place of a pointer, whose upper half may be anything.
    let number = |name| value(name).map(|value| value.0 as u32 as usize);
    let pointer = |name| match value(name) {
        Some(Address::NULL) => Err(RtcStatus::InvalidOption),
        value => Ok(value.unwrap_or_default()),
    };

    let level = number(OPTIMISATION_LEVEL).map(|level| format!("-O{}", level.min(3)).into());
    // SAFETY: the C caller passes so many strings.
    let passed =
        unsafe { strings(pointer(COMPILER_OPTIONS)?, number(COMPILER_OPTION_COUNT).unwrap_or(0)) };
    let passed = passed.map_err(|_| RtcStatus::InvalidOption)?;
    let linker = Linker {
        options: level
            .into_iter()
            .chain(options_in("HIPRTC_LINK_OPTIONS_APPEND"))
            .chain(passed)
            .collect(),
        info_log: LogBuffer(pointer(INFO_LOG)?, number(INFO_LOG_SIZE).unwrap_or(0)),
        error_log: LogBuffer(pointer(ERROR_LOG)?, number(ERROR_LOG_SIZE).unwrap_or(0)),
        inputs: Mutex::default(),
        results: Mutex::default(),
    };
    Ok(out.give(Linker::registry().add(linker))?)
}

pub fn destroy(handle: Handle) -> Result {
    Ok(Linker::registry().remove(handle).map(drop)?)
}

pub fn add_file(linker: Ref<Linker>, input_type: u32, path: Text) -> Result {
    require(BITCODE_TYPES.contains(&input_type))?;
    let input = LinkInput::read(OsStr::from_bytes(path.as_c_str().to_bytes()));
    linker
        .inputs
        .lock()
        .push(input.map_err(|error| linker.fail(&error, RtcStatus::ProgramCreationFailure))?);
    Ok(())
}

pub fn add_data(
    linker: Ref<Linker>,
    input_type: u32,
    image: Address,
    size: usize,
    name: Address,
) -> Result {
    require(BITCODE_TYPES.contains(&input_type) && size != 0)?;
    // SAFETY: the C caller passes so many bytes, and a name or null.
    let (image, name) = unsafe { (image.slice::<u8>(size)?, optional_string(name)) };
    let name = if name.is_empty() { "the input".into() } else { name.to_string_lossy() };
    linker.inputs.lock().push(LinkInput::new(name, image));
    Ok(())
}

pub fn complete(linker: Ref<Linker>, code: Out<*const u8>, size: Out<usize>, call: Call) -> Result {
    let linked = linker.run(call).map_err(|error| linker.fail(&error, RtcStatus::Linking))?;
    linker.info_log.write(&linked.log);
    linker.error_log.write("");
    code.set(linked.code.as_ptr());
    size.set(linked.code.len());
    linker.results.lock().push(linked.code);
    Ok(())
}

impl Linker {
    /// Links for the target that the options name, or else the bitcode's own, or else the device's.
    fn run(&self, call: Call) -> std::result::Result<Compiled, CompileError> {
        let (compiler, inputs, mut options) =
            (compiler(call)?, self.inputs.lock(), self.options.clone());
        let mut target = target::take_from(&mut options)?;
        for input in inputs.iter() {
            if target.is_none() {
                target = compiler.target_of(input)?;
            }
        }
        compiler.device(target.map_or_else(|| target::current(call), Ok)?).link(&inputs, &options)
    }

    /// A linker has no log to ask for, so with no buffer the cause goes to standard error.
    fn fail(&self, error: &CompileError, status: RtcStatus) -> RtcStatus {
        if !self.error_log.write(&explain(error)) {
            crate::status::notify_unless_repeated(format!("{}{error}", error.log()));
        }
        status
    }
}
