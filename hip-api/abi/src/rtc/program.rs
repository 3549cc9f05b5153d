//! `hiprtcProgram`.

use std::collections::BTreeSet;
use std::ffi::{CString, OsString, c_char};
use std::os::unix::ffi::OsStringExt;

use hip_api::offline::{CompileError, Compiled, Source};
use parking_lot::Mutex;

use super::{Result, RtcStatus, compiler, explain, optional_string, options_in, strings, target};
use crate::params::{Address, In, Out, Text, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::Call;

pub struct Program(Mutex<State>);

handled!(Program, InvalidHandle);

struct State {
    source: Source,
    /// After a failure, it has only a log.
    compiled: Compiled,
    /// Each name that was given out, which has to last as long as the program.
    lowered_names: BTreeSet<CString>,
}

pub fn create(
    out: Option<Out<Handle>>,
    text: Text,
    name: Address,
    header_count: i32,
    header_texts: Address,
    header_names: Address,
) -> Result {
    let out = out.ok_or(RtcStatus::InvalidProgram)?;
    let count = usize::try_from(header_count).map_err(|_| RtcStatus::InvalidInput)?;
    // SAFETY: the C caller passes a name or null, and so many texts and names.
    let (name, texts, names) = unsafe {
        (optional_string(name), strings(header_texts, count)?, strings(header_names, count)?)
    };
    require(!text.as_c_str().is_empty() && !names.iter().any(|name| name.is_empty()))?;

    let source = Source::text(
        if name.is_empty() { "default_program".into() } else { name },
        text.as_c_str().to_bytes(),
    );
    let source = names
        .into_iter()
        .zip(texts)
        .fold(source, |source, (name, text)| source.header(name, text.into_vec()));
    let state = State { source, compiled: Compiled::default(), lowered_names: BTreeSet::new() };
    Ok(out.give(Program::registry().add(Program(Mutex::new(state))))?)
}

pub fn destroy(In(handle): In<Handle>) -> Result {
    // As in C++, deleting nothing is no error.
    if handle != 0 {
        Program::registry().remove(handle)?;
    }
    Ok(())
}

pub fn add_name_expression(program: Ref<Program>, expression: Text) -> Result {
    let expression = expression.as_str()?;
    require(!expression.trim().is_empty())?;
    let source = &mut program.0.lock().source;
    *source = std::mem::replace(source, Source::file("")).name_expression(expression);
    Ok(())
}

pub fn compile(program: Ref<Program>, option_count: i32, options: Address, call: Call) -> Result {
    let count = usize::try_from(option_count).map_err(|_| RtcStatus::InvalidInput)?;
    // SAFETY: the C caller passes so many options.
    let options =
        [options_in("HIPRTC_COMPILE_OPTIONS_APPEND"), unsafe { strings(options, count) }?].concat();
    let state = &mut *program.0.lock();
    state.compiled = Compiled::default();
    state.compiled = run(&state.source, options, call).map_err(|error| {
        state.compiled.log = explain(&error);
        RtcStatus::Compilation
    })?;
    Ok(())
}

fn run(
    source: &Source,
    mut options: Vec<OsString>,
    call: Call,
) -> std::result::Result<Compiled, CompileError> {
    // `-hip-pch` is from a time when the built-in header had to be asked for.
    options.retain(|option| !option.is_empty() && option != "-hip-pch");
    let target = target::take_from(&mut options)?.map_or_else(|| target::current(call), Ok)?;
    compiler(call)?.device(target).compile(&source.clone().options(options))
}

pub fn lowered_name(program: Ref<Program>, expression: Text, out: Out<*const c_char>) -> Result {
    let State { compiled, lowered_names, .. } = &mut *program.0.lock();
    let name = compiled.lowered_name(expression.as_str()?).and_then(|name| CString::new(name).ok());
    let name = name.ok_or(RtcStatus::NameExpressionNotValid)?;
    lowered_names.insert(name.clone());
    Ok(out.give(lowered_names.get(&name).ok_or(RtcStatus::InternalError)?.as_ptr())?)
}

/// Something that a program has, which C gets in two calls: first its size, and then its bytes.
type Part = for<'a> fn(&'a Compiled) -> Result<[&'a [u8]; 2]>;

/// As with AMD's, it is empty until there is a code object.
const CODE: Part = |compiled| Ok([if compiled.is_bitcode() { &[] } else { &compiled.code }, &[]]);

const BITCODE: Part = |compiled| {
    compiled.is_bitcode().then_some([&*compiled.code, &[]]).ok_or(RtcStatus::InvalidProgram)
};

/// Programs test for a size of 0, so only a log that says something has a NUL.
const LOG: Part =
    |compiled| Ok([compiled.log.as_bytes(), if compiled.log.is_empty() { b"" } else { b"\0" }]);

/// As with AMD's, a null `out` is noticed before a bad handle.
fn give_size(part: Part, program: Handle, out: Out<usize>) -> Result {
    let program = Program::registry().get(program)?;
    Ok(out.give(part(&program.0.lock().compiled)?.iter().map(|piece| piece.len()).sum())?)
}

fn give(part: Part, program: Handle, out: Out<u8>) -> Result {
    let program = Program::registry().get(program)?;
    // SAFETY: the C caller has made room for the size that it was told.
    unsafe { out.set_each(part(&program.0.lock().compiled)?.into_iter().flatten().copied()) };
    Ok(())
}

pub fn code_size(program: Handle, out: Out<usize>) -> Result {
    give_size(CODE, program, out)
}

pub fn code(program: Handle, out: Out<u8>) -> Result {
    give(CODE, program, out)
}

pub fn bitcode_size(program: Handle, out: Out<usize>) -> Result {
    give_size(BITCODE, program, out)
}

pub fn bitcode(program: Handle, out: Out<u8>) -> Result {
    give(BITCODE, program, out)
}

pub fn log_size(program: Handle, out: Out<usize>) -> Result {
    give_size(LOG, program, out)
}

pub fn log(program: Handle, out: Out<u8>) -> Result {
    give(LOG, program, out)
}
