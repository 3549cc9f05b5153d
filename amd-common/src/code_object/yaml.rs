//! The metadata of code object version 2, which is YAML.

use yaml_rust2::parser::{Event, Parser};

use super::CodeError;
use super::metadata::{add_argument, checked};
use crate::kernel::KernelMetadata;

/// An argument, whose offset follows from those before it.
#[derive(Default)]
struct Argument {
    name: Option<String>,
    kind: String,
    size: u32,
    align: u32,
}

/// What has been read of one kernel.
#[derive(Default)]
struct Draft {
    kernel: KernelMetadata,
    arguments: Vec<Argument>,
    shape: Vec<u32>,
}

pub(super) fn parse_kernels(note: &[u8]) -> Result<Vec<KernelMetadata>, CodeError> {
    let text = String::from_utf8_lossy(note);
    let mut parser = Parser::new_from_str(text.trim_end_matches('\0'));
    // A step for each open collection: nothing for a list, and for a map the key that is being read, if any.
    let (mut path, mut drafts) = (Vec::<Option<String>>::new(), Vec::<Draft>::new());
    loop {
        let (event, _) = parser.next_token().map_err(|error| {
            CodeError::corrupt(format_args!("its metadata is not YAML ({error})"))
        })?;
        let keys: Vec<_> = path.iter().take(6).flatten().map(String::as_str).collect();
        match (event, &keys[..], drafts.last_mut()) {
            (Event::StreamEnd, ..) => return drafts.into_iter().map(Draft::finish).collect(),
            (Event::MappingStart(..), keys, draft) => {
                match (keys, draft) {
                    (["Kernels"], _) => drafts.push(Draft::default()),
                    (["Kernels", "Args"], Some(draft)) => draft.arguments.push(Argument::default()),
                    _ => {}
                }
                path.push(Some(String::new()));
                continue;
            }
            (Event::SequenceStart(..), ..) => {
                path.push(None);
                continue;
            }
            (Event::Scalar(key, ..), ..) if path.last() == Some(&Some(String::new())) => {
                path.last_mut().into_iter().for_each(|step| *step = Some(key.clone()));
                continue;
            }
            (Event::Scalar(value, ..), ["Kernels", keys @ ..], Some(draft)) => {
                draft.set(keys, value)?
            }
            (Event::MappingEnd | Event::SequenceEnd, ..) => drop(path.pop()),
            _ => {}
        }
        // A value has ended, so a map goes on with a key.
        path.last_mut().into_iter().flatten().for_each(String::clear);
    }
}

impl Draft {
    fn set(&mut self, keys: &[&str], value: String) -> Result<(), CodeError> {
        let number = || {
            value.parse().map_err(|_| {
                CodeError::corrupt(format_args!(
                    "its metadata has `{}` for a number",
                    value.escape_debug()
                ))
            })
        };
        let kernel = &mut self.kernel;
        match (keys, self.arguments.last_mut()) {
            (["Name"], _) => (kernel.name, kernel.symbol) = (value.clone(), value),
            (["Args", "Name"], Some(argument)) => argument.name = Some(value),
            (["Args", "ValueKind"], Some(argument)) => argument.kind = value,
            (["Args", "Size"], Some(argument)) => argument.size = number()?,
            (["Args", "Align"], Some(argument)) => argument.align = number()?,
            (["Attrs", "ReqdWorkGroupSize"], _) => self.shape.push(number()?),
            (["CodeProps", "KernargSegmentSize"], _) => kernel.kernarg_size = number()?,
            (["CodeProps", "KernargSegmentAlign"], _) => kernel.kernarg_align = number()?,
            (["CodeProps", "GroupSegmentFixedSize"], _) => kernel.lds_bytes = number()?,
            (["CodeProps", "PrivateSegmentFixedSize"], _) => kernel.private_bytes = number()?,
            (["CodeProps", "WavefrontSize"], _) => kernel.wave_size = number()?,
            (["CodeProps", "NumSGPRs"], _) => kernel.sgpr_count = number()?,
            (["CodeProps", "NumVGPRs"], _) => kernel.vgpr_count = number()?,
            (["CodeProps", "NumSpilledSGPRs"], _) => kernel.sgpr_spills = number()?,
            (["CodeProps", "NumSpilledVGPRs"], _) => kernel.vgpr_spills = number()?,
            (["CodeProps", "MaxFlatWorkGroupSize"], _) => kernel.max_workgroup_size = number()?,
            (["CodeProps", "IsDynamicCallStack"], _) => kernel.uses_dynamic_stack = value == "true",
            _ => {}
        }
        Ok(())
    }

    fn finish(self) -> Result<KernelMetadata, CodeError> {
        let (mut kernel, mut end) = (self.kernel, 0u64);
        for Argument { name, kind, size, align } in self.arguments {
            let offset =
                u32::try_from(end.next_multiple_of(align.max(1).into())).unwrap_or(u32::MAX);
            end = add_argument(&mut kernel, name, &later_spelling(&kind), offset, size)?;
        }
        kernel.required_workgroup_size =
            self.shape.try_into().ok().filter(|shape: &[u32; 3]| !shape.contains(&0));
        if kernel.max_workgroup_size == 0 {
            kernel.max_workgroup_size = 1024;
        }
        checked(kernel, end)
    }
}

/// `by_value` for `ByValue`.
fn later_spelling(kind: &str) -> Vec<u8> {
    let letters = kind.replace("MultiGrid", "Multigrid").into_bytes().into_iter();
    letters
        .flat_map(|letter| {
            letter
                .is_ascii_uppercase()
                .then_some(b'_')
                .into_iter()
                .chain([letter.to_ascii_lowercase()])
        })
        .skip(1)
        .collect()
}
