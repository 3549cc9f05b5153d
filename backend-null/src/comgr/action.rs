//! Runs comgr's clang and linkers.

use std::ffi::{OsString, c_int};

use super::sys::{Kind, SUCCESS};
use super::{Comgr, IN_USE, Owned, c_string, check, isa_name};
use crate::TargetId;
use crate::error::Result;

/// The values of comgr's enums, which version 3 renumbered.
struct Numbering {
    link_bitcode: c_int,
    link_executable: c_int,
}

const VERSION_2: Numbering = Numbering { link_bitcode: 4, link_executable: 9 };
const VERSION_3: Numbering = Numbering { link_bitcode: 3, link_executable: 7 };

/// What only version 2 is asked for.
mod old {
    pub const ADD_DEVICE_LIBRARIES: i32 = 3;
    pub const COMPILE_SOURCE_WITH_DEVICE_LIBS_TO_BC: i32 = 15;
    pub const OPENCL: i32 = 1;
    pub const HIP: i32 = 4;
}

/// What clang is to write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Emit {
    ObjectFromHip,
    ObjectFromIr,
    Bitcode,
    IrText,
    PrecompiledHeader,
}

/// What a tool printed, and what it wrote if it succeeded.
pub(crate) struct Outcome {
    pub output: Option<Vec<u8>>,
    pub log: String,
}

struct Action<'a> {
    number: c_int,
    language: Option<c_int>,
    target: Option<TargetId>,
    options: &'a [OsString],
    with_device_libraries: bool,
    inputs: (Kind, &'a [&'a [u8]]),
    output: Kind,
}

impl<'a> Action<'a> {
    fn new(number: c_int, inputs: (Kind, &'a [&'a [u8]]), output: Kind) -> Self {
        Self {
            number,
            language: None,
            target: None,
            options: &[],
            with_device_libraries: false,
            inputs,
            output,
        }
    }
}

impl Comgr {
    fn numbering(&self) -> &'static Numbering {
        if self.version.0 == 2 { &VERSION_2 } else { &VERSION_3 }
    }

    /// Runs clang, with the device libraries at hand, on a command line that names its own language,
    /// target and input file. So a file is compiled in place, with its own name and neighbours.
    ///
    /// comgr's actions for HIP would not do. In version 2.4 they turn the device libraries off, and
    /// in version 3 they put ROCm's headers first, which in `/usr/include` hides the C library from C++'s.
    pub fn clang(&self, emit: Emit, arguments: &[OsString]) -> Result<Outcome> {
        let is_old = self.version.0 == 2;
        let emit: &[_] = match emit {
            // Version 2 has already asked the driver for bitcode, so only the compiler proper can be told.
            Emit::ObjectFromHip | Emit::ObjectFromIr if is_old => &["-Xclang", "-emit-obj"],
            Emit::ObjectFromHip => &["-c", "-fhip-emit-relocatable"],
            Emit::ObjectFromIr => &["-c"],
            Emit::Bitcode => &["-c", "-emit-llvm"],
            Emit::IrText => &["-S", "-emit-llvm"],
            Emit::PrecompiledHeader => &["-c", "-emit-llvm", "-Xclang", "-emit-pch"],
        };
        // That would reach every one of the steps that `-save-temps` makes.
        let is_kept =
            |option: &&OsString| !(is_old && option.to_string_lossy().contains("-save-temps"));
        let mut options: Vec<_> = arguments.iter().filter(is_kept).cloned().collect();
        options.extend(emit.iter().chain(&["-Qunused-arguments"]).map(OsString::from));
        options.extend(is_old.then_some("-xnone".into()));
        self.run(&match is_old {
            // It insists on an input. By its name that is an object file, which the driver leaves alone.
            true => Action {
                language: Some(old::OPENCL),
                options: &options,
                ..Action::new(
                    old::COMPILE_SOURCE_WITH_DEVICE_LIBS_TO_BC,
                    (Kind::Source, &[b"\n"]),
                    Kind::Bitcode,
                )
            },
            // With nothing to link, this action runs the driver on the options alone.
            false => Action {
                options: &options,
                with_device_libraries: true,
                ..Action::new(VERSION_3.link_executable, (Kind::Relocatable, &[]), Kind::Executable)
            },
        })
    }

    /// Joins modules of bitcode into one.
    pub fn link_bitcode(&self, modules: &[&[u8]]) -> Result<Outcome> {
        self.run(&Action::new(
            self.numbering().link_bitcode,
            (Kind::Bitcode, modules),
            Kind::Bitcode,
        ))
    }

    /// The device libraries that have to be joined with bitcode before [`clang`](Self::clang) gets it.
    /// Only version 2 has any: its clang adds them to nothing but source.
    pub fn libraries_for_bitcode(&self, target: TargetId, wave_size: u32) -> Result<Vec<Vec<u8>>> {
        if self.version.0 != 2 {
            return Ok(Vec::new());
        }
        let options = ["correctly_rounded_sqrt", "wavefrontsize64"].map(OsString::from);
        let (libraries, _) = self.run_for_all(&Action {
            language: Some(old::HIP),
            target: Some(target),
            options: &options[..if wave_size == 64 { 2 } else { 1 }],
            ..Action::new(old::ADD_DEVICE_LIBRARIES, (Kind::Bitcode, &[]), Kind::Bitcode)
        })?;
        Ok(libraries)
    }

    /// Makes a code object of a relocatable one.
    pub fn link_executable(&self, target: TargetId, object: &[u8]) -> Result<Outcome> {
        self.run(&Action {
            target: Some(target),
            options: &["-Qunused-arguments", "-nogpulib", "-Wl,--no-undefined"].map(OsString::from),
            ..Action::new(
                self.numbering().link_executable,
                (Kind::Relocatable, &[object]),
                Kind::Executable,
            )
        })
    }

    fn run(&self, action: &Action) -> Result<Outcome> {
        let (mut outputs, log) = self.run_for_all(action)?;
        // comgr goes on after the driver has refused an option, which it does before anything else is said.
        let is_from_driver = |line: &&str| {
            ["error: ", "warning: ", "note: "].iter().any(|level| line.starts_with(level))
        };
        let refused =
            log.lines().take_while(is_from_driver).any(|line| line.starts_with("error: "));
        Ok(Outcome { output: outputs.pop().filter(|_| !refused), log })
    }

    /// The action's outputs, of which there are none if it fails, and its log.
    fn run_for_all(&self, action: &Action) -> Result<(Vec<Vec<u8>>, String)> {
        let options = action.options.iter().map(c_string).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (f, _turn) = (&self.functions, IN_USE.lock());
        // SAFETY: each handle is alive while it is used, and comgr copies all that it is given.
        unsafe {
            let info = Owned::new(|out| (f.create_action_info)(out), f.destroy_action_info)?;
            check((f.action_info_set_logging)(info.handle, true))?;
            check((f.action_info_set_option_list)(info.handle, options.as_ptr(), options.len()))?;
            if let Some(language) = action.language {
                check((f.action_info_set_language)(info.handle, language))?;
            }
            if let Some(set) = self.set_device_lib_linking.filter(|_| action.with_device_libraries)
            {
                check(set(info.handle, true))?;
            }
            if let Some(target) = action.target {
                check((f.action_info_set_isa_name)(info.handle, isa_name(target)?.as_ptr()))?;
            }

            let new_set = || Owned::new(|out| (f.create_data_set)(out), f.destroy_data_set);
            let (inputs, results) = (new_set()?, new_set()?);
            for (index, bytes) in action.inputs.1.iter().enumerate() {
                let data = self.data(action.inputs.0, bytes)?;
                check((f.set_data_name)(
                    data.handle,
                    c_string(format!("input{index}.o"))?.as_ptr(),
                ))?;
                check((f.data_set_add)(inputs.handle, data.handle))?;
            }

            let succeeded =
                (f.do_action)(action.number, info.handle, inputs.handle, results.handle) == SUCCESS;
            let all_of = |kind| {
                let get = |index| {
                    Owned::new(
                        |out| (f.action_data_get_data)(results.handle, kind, index, out),
                        f.release_data,
                    )
                };
                (0..)
                    .map_while(|index| get(index).ok())
                    .map(|data| self.contents(&data))
                    .collect::<Result<Vec<_>>>()
            };
            let outputs = if succeeded { all_of(action.output)? } else { Vec::new() };
            Ok((outputs, String::from_utf8_lossy(&all_of(Kind::Log)?.concat()).into()))
        }
    }
}
