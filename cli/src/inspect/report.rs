//! What `inspect` finds. The fields are the keys of its JSON.

use std::collections::BTreeSet;
use std::path::Path;

use hip_api::inspect::{Binary, Kernel, Stored, Target};
use hip_api::offline::NullBackend;
use rayon::prelude::*;
use serde::Serialize;

/// What is wanted of the kernels.
pub struct Request<'a> {
    pub kernel: Option<&'a str>,
    pub disassembly: bool,
    pub ir: bool,
    pub compiler: NullBackend,
}

#[derive(Serialize)]
pub struct Report {
    pub file: String,
    pub bundles: usize,
    pub compressed: bool,
    pub targets: Vec<TargetReport>,
}

#[derive(Serialize)]
pub struct TargetReport {
    pub target: String,
    pub code_objects: usize,
    pub bytes: u64,
    pub translated: bool,
    pub errors: BTreeSet<String>,
    pub kernels: Option<Vec<KernelReport>>,
}

#[derive(Serialize)]
pub struct KernelReport {
    pub name: String,
    pub demangled: String,
    pub code_object_version: u8,
    pub arguments: Vec<ArgumentReport>,
    pub kernarg_bytes: u32,
    pub wave_size: u32,
    pub max_workgroup_size: u32,
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub sgpr_spills: u32,
    pub vgpr_spills: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    pub occupancy: u32,
    pub max_occupancy: u32,
    pub limited_by: String,
    pub unsupported: Vec<Unsupported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disassembly: Option<Vec<(u64, String)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ir: Option<String>,
    #[serde(skip)]
    errors: Vec<String>,
}

#[derive(Serialize)]
pub struct ArgumentReport {
    pub name: Option<String>,
    pub kind: &'static str,
    pub offset: u32,
    pub size: u32,
}

#[derive(Serialize)]
pub struct Unsupported {
    pub opcode: Option<String>,
    pub offsets: Vec<u32>,
    pub reason: String,
}

impl Report {
    /// With no `request`, kernels are left out.
    pub fn new(
        path: &Path,
        binary: &Binary,
        targets: &[Target],
        request: Option<&Request>,
    ) -> Self {
        let mut report = Self {
            file: path.to_string_lossy().into(),
            bundles: binary.bundles().len(),
            compressed: binary.bundles().iter().any(|bundle| bundle.is_compressed()),
            targets: targets.iter().map(|target| TargetReport::new(target, request)).collect(),
        };
        if let Some(name) = request.and_then(|request| request.kernel)
            && report.kernels().any(|kernel| kernel.is_named(name))
        {
            let lists = report.targets.iter_mut().flat_map(|target| &mut target.kernels);
            lists.for_each(|kernels| kernels.retain(|kernel| kernel.is_named(name)));
        }
        report
    }

    pub fn kernels(&self) -> impl Iterator<Item = &KernelReport> {
        self.targets.iter().flat_map(|target| &target.kernels).flatten()
    }
}

impl TargetReport {
    fn new(target: &Target, request: Option<&Request>) -> Self {
        let mut errors = BTreeSet::new();
        // Code for no known processor, such as SPIR-V, is listed but cannot be looked into.
        let kernels = request.filter(|_| target.id.is_some()).map(|request| {
            let found: Vec<_> =
                target.code_objects.par_iter().map(|stored| kernels_in(stored, request)).collect();
            let readable = found.into_iter().filter_map(|kernels| {
                kernels.map_err(|error| errors.insert(error.to_string())).ok()
            });
            readable.flatten().collect::<Vec<_>>()
        });
        errors.extend(kernels.iter().flatten().flat_map(|kernel| kernel.errors.clone()));
        Self {
            target: target.label.into(),
            code_objects: target.code_objects.len(),
            bytes: target.bytes(),
            translated: target.is_translated(),
            errors,
            kernels,
        }
    }
}

fn kernels_in(stored: &Stored, request: &Request) -> hip_api::Result<Vec<KernelReport>> {
    let code = stored.open()?;
    let report = |kernel: Kernel| {
        let demangled = kernel.demangled_name(&request.compiler);
        let is_wanted = request
            .kernel
            .is_none_or(|part| kernel.metadata.name.contains(part) || demangled.contains(part));
        is_wanted.then(|| KernelReport::new(&kernel, demangled, code.version(), request))
    };
    Ok(code.kernels()?.into_par_iter().filter_map(report).collect())
}

impl KernelReport {
    fn new(kernel: &Kernel, demangled: String, code_object_version: u8, request: &Request) -> Self {
        let (metadata, mut errors) = (&kernel.metadata, Vec::new());
        let mut note = |error: hip_api::Error| errors.push(error.to_string());
        let disassembly = request
            .disassembly
            .then(|| kernel.disassembly(&request.compiler).map_err(&mut note).ok());
        let ir = request.ir.then(|| kernel.ir().map_err(&mut note).ok());
        let arguments = metadata.arguments.iter().map(|argument| ArgumentReport {
            name: argument.name.clone(),
            kind: argument.kind.name(),
            offset: argument.offset,
            size: argument.size,
        });
        let unsupported = kernel.obstacles().into_iter().map(|obstacle| Unsupported {
            opcode: obstacle.opcode,
            offsets: obstacle.offsets,
            reason: obstacle.reason,
        });
        Self {
            name: metadata.name.clone(),
            demangled,
            code_object_version,
            arguments: arguments.collect(),
            kernarg_bytes: metadata.kernarg_size,
            wave_size: metadata.wave_size,
            max_workgroup_size: metadata.max_workgroup_size,
            sgprs: metadata.sgpr_count,
            vgprs: kernel.vgprs(),
            agprs: metadata.agpr_count,
            sgpr_spills: metadata.sgpr_spills,
            vgpr_spills: metadata.vgpr_spills,
            lds_bytes: metadata.lds_bytes,
            scratch_bytes: metadata.private_bytes,
            dynamic_stack: metadata.uses_dynamic_stack,
            occupancy: kernel.occupancy.waves_per_simd,
            max_occupancy: kernel.occupancy.max_waves_per_simd,
            limited_by: kernel.occupancy.limit.to_string(),
            unsupported: unsupported.collect(),
            disassembly: disassembly.flatten(),
            ir: ir.flatten(),
            errors,
        }
    }

    /// Whether `name` is the whole of its name, with or without the parameters.
    fn is_named(&self, name: &str) -> bool {
        let rest = self
            .demangled
            .strip_prefix("void ")
            .filter(|_| !name.starts_with("void "))
            .unwrap_or(&self.demangled)
            .strip_prefix(name);
        self.name == name || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    }
}
