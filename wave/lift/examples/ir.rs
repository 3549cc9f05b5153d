//! Lifts and optimises the kernels of a HIP binary, and verifies their IR.
//!
//! `ir FILE TARGET` prints the time and size after each stage. `ir FILE TARGET NAME [STAGES]` prints the IR of the
//! kernels whose names contain `NAME`, after so many passes or after all.

use std::error::Error;
use std::time::{Duration, Instant};

use amd_common::code_object::FatBinary;
use wave_ir::passes::PIPELINE;
use wave_lift::Source;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [file, target, rest @ ..] = &args[..] else {
        return Err("usage: ir FILE TARGET [NAME [STAGES]]".into());
    };
    let wanted = rest.first();
    let passes = &PIPELINE
        [..rest.get(1).map_or(Ok(PIPELINE.len()), |count| count.parse())?.min(PIPELINE.len())];

    let mut totals = vec![(Duration::ZERO, 0); 1 + passes.len()];
    let mut kernels = 0;
    for binary in FatBinary::find_all(std::fs::read(file)?)? {
        let code = binary.select(&[target.parse()?])?;
        let mut image = vec![0; code.image_size()];
        let function_pointers = code.load_into(&mut image, 0)?;
        for kernel in code
            .kernels()?
            .iter()
            .filter(|kernel| wanted.is_none_or(|name| kernel.name.contains(name)))
        {
            let (descriptor, _) = code.descriptor(kernel)?;
            let name = &*kernel.name;
            let source = Source::new(&code, &image, &function_pointers, name, descriptor);
            let mut totals = totals.iter_mut();
            let mut record = |start: Instant, function: wave_ir::Function| {
                let total = totals.next().expect("one for each stage");
                *total = (total.0 + start.elapsed(), total.1 + function.values().len());
                wave_ir::verify(&function)
                    .map(|()| function)
                    .map_err(|error| format!("{name}: {error}"))
            };
            let mut function = record(Instant::now(), wave_lift::lift(&source)?.function)?;
            for (_, pass) in passes {
                function = record(Instant::now(), pass(function))?;
            }
            if wanted.is_some() {
                println!("; {name}\n{function}");
            }
            kernels += 1;
        }
    }
    println!("; {kernels} kernels");
    for (name, (time, values)) in
        ["lift"].into_iter().chain(passes.iter().map(|pass| pass.0)).zip(totals)
    {
        println!("; {name:12} {:10.2} ms {values:9} values", time.as_secs_f64() * 1e3);
    }
    Ok(())
}
