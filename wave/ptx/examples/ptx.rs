//! `ptx FILE TARGET NAME [X [Y [Z]]]` prints the PTX of a HIP binary's kernels whose names contain `NAME`, for aligned
//! pointers and workgroups of that size, or of 256.

use std::error::Error;

use amd_common::code_object::FatBinary;
use wave_lift::Source;
use wave_ptx::{Kernel, Variant};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [file, target, name, size @ ..] = &args[..] else {
        return Err("usage: ptx FILE TARGET NAME [X [Y [Z]]]".into());
    };
    let mut workgroup = [256, 1, 1];
    for (extent, text) in workgroup.iter_mut().zip(size) {
        *extent = text.parse()?;
    }
    for binary in FatBinary::find_all(std::fs::read(file)?)? {
        let code = binary.select(&[target.parse()?])?;
        let mut image = vec![0; code.image_size()];
        let function_pointers = code.load_into(&mut image, 0)?;
        for metadata in code.kernels()?.iter().filter(|kernel| kernel.name.contains(name)) {
            let (offset, descriptor) = code.descriptor(metadata)?;
            let source = Source::new(&code, &image, &function_pointers, &metadata.name, offset);
            let lifted = wave_lift::lift(&Source { marks_releases: true, ..source })?;
            let kernel = Kernel::new(wave_ir::passes::optimise(lifted.function));
            let variant = Variant {
                workgroup,
                kernarg_bytes: metadata.kernarg_size,
                private_bytes: descriptor.private_segment_fixed_size(),
                lds_bytes: descriptor.group_segment_fixed_size(),
                alignments: kernel.alignments(&[]),
                ..Variant::default()
            };
            println!("// {}\n{}", metadata.name, kernel.module(&variant).text);
        }
    }
    Ok(())
}
