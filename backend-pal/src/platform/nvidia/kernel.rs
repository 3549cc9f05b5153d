//! A translated kernel, the modules that the driver has compiled for it, and its launches.

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

use amd_common::aql::{self, Scope};
use amd_common::device::DeviceError;
use bytemuck::Zeroable;
use parking_lot::Mutex;
use wave_ir::passes;
use wave_lift::{Gap, Source};
use wave_ptx::{Header, Shards, Variant};

use super::Card;
use super::cuda::Handle;
use super::stream::Stream;
use crate::platform::{Dispatch, Needs};

/// The most blocks of one launch along each axis.
const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
/// AMD's hardware gives LDS out in steps, and code may use what that leaves over.
const LDS_STEP: u32 = 512;

/// The options for the error log and for its size.
const JIT_OPTIONS: [u32; 2] = [5, 6];
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

pub(crate) struct Kernel {
    pub(super) name: String,
    pub(super) gaps: Vec<Gap>,
    pub(crate) calls_pointers: bool,
    code: wave_ptx::Kernel,
    uses_queue: bool,
    has_direct_arguments: bool,
    /// The address of its code object.
    image: u64,
    modules: Mutex<Vec<Module>>,
}

struct Module {
    card: &'static Card,
    variant: Variant,
    handle: Handle,
    function: Handle,
    threads: u32,
}

/// A run of equal workgroups along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    first: u32,
    count: u32,
    size: u32,
}

/// The spans that cover an axis: as many whole workgroups at a time as a launch can have, and then the partial one.
fn spans(items: u32, size: u32, most: u32) -> impl Iterator<Item = Span> + Clone {
    let (whole, rest) = (items / size, items % size);
    let runs = (0..whole).step_by(most as usize);
    runs.map(move |first| Span { first, count: (whole - first).min(most), size })
        .chain((rest > 0).then_some(Span { first: whole, count: 1, size: rest }))
}

impl Kernel {
    pub(super) fn translate(source: &Source<'_>, image: u64) -> Result<Kernel, DeviceError> {
        let lifted = wave_lift::lift(&Source { marks_releases: true, ..source.clone() });
        let lifted = lifted.map_err(|error| DeviceError::Unsupported(error.to_string().into()))?;
        let kernel = Kernel::from_ir(source.name, passes::optimise(lifted.function));
        Ok(Kernel { gaps: lifted.gaps, calls_pointers: lifted.calls_pointers, image, ..kernel })
    }

    pub(super) fn from_ir(name: &str, function: wave_ir::Function) -> Kernel {
        let code = wave_ptx::Kernel::new(function);
        let (gaps, calls_pointers, image, modules) = Default::default();
        Kernel {
            name: name.into(),
            gaps,
            calls_pointers,
            uses_queue: code.uses_queue(),
            has_direct_arguments: code.has_direct_arguments(),
            code,
            image,
            modules,
        }
    }

    pub(super) fn hostcall_shards(&self, card: &Card) -> u32 {
        if self.has_direct_arguments {
            card.multiprocessors * card.warps_per_multiprocessor / Shards::WARPS
        } else {
            1
        }
    }

    /// # Safety
    /// The caller vouches for what the kernel does.
    pub(super) unsafe fn launch(
        self: &Arc<Self>,
        stream: &mut Stream,
        dispatch: &Dispatch<'_>,
        needs: Needs,
    ) -> Result<(), DeviceError> {
        let mut header = self.header(stream, dispatch)?;
        let mut variant = Variant {
            workgroup: [0; 3],
            kernarg_bytes: dispatch.kernarg.len() as u32,
            private_bytes: dispatch.private_bytes,
            lds_bytes: header.lds_bytes,
            is_cooperative: needs.is_cooperative,
            alignments: self.code.alignments(dispatch.kernarg),
            hostcall: needs.hostcall_argument.map(|argument| Shards {
                argument,
                count: self.hostcall_shards(stream.card),
                per_multiprocessor: stream.card.warps_per_multiprocessor / Shards::WARPS,
            }),
        };
        let shared = if header.lds_bytes == 0 { 0 } else { header.lds_bytes + Header::LDS_SLACK };
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            spans(dispatch.grid[axis], dispatch.workgroup[axis].into(), MAX_BLOCKS[axis])
        });
        let (xs, ys) = (&xs, &ys);
        for part in
            zs.flat_map(|z| ys.clone().flat_map(move |y| xs.clone().map(move |x| [x, y, z])))
        {
            (header.first_workgroup, variant.workgroup) =
                (part.map(|it| it.first), part.map(|it| it.size));
            let (function, threads) = self.function(stream.card, &variant)?;
            let parameter = &mut stream.parameter;
            parameter.clear();
            parameter.extend_from_slice(bytemuck::bytes_of(&header));
            parameter.extend_from_slice(dispatch.kernarg);
            parameter.resize(parameter.len().next_multiple_of(align_of::<Header>()), 0);
            let (parameters, [x, y, z]) = ([parameter.as_ptr().cast()], part.map(|it| it.count));
            // SAFETY: the function has one parameter of that size, which the driver copies.
            stream.submit("launch a kernel", |cuda, stream| unsafe {
                let parameters = parameters.as_ptr();
                match needs.is_cooperative {
                    true => (cuda.cuLaunchCooperativeKernel)(
                        function, x, y, z, threads, 1, 1, shared, stream, parameters,
                    ),
                    false => (cuda.cuLaunchKernel)(
                        function,
                        x,
                        y,
                        z,
                        threads,
                        1,
                        1,
                        shared,
                        stream,
                        parameters,
                        ptr::null(),
                    ),
                }
            })?;
        }
        Ok(())
    }

    fn header(
        self: &Arc<Self>,
        stream: &mut Stream,
        dispatch: &Dispatch<'_>,
    ) -> Result<Header, DeviceError> {
        let queue = if self.uses_queue { stream.fresh_queue()? } else { 0 };
        let (tag, report) = stream.enlist(self)?;
        Ok(Header {
            packet: aql::Dispatch {
                header: aql::Header::in_order(aql::Header::DISPATCH, Scope::System, Scope::System),
                dimensions: 3,
                workgroup: dispatch.workgroup,
                grid: dispatch.grid,
                private_bytes: dispatch.private_bytes,
                lds_bytes: dispatch.lds_bytes,
                ..Zeroable::zeroed()
            },
            image: self.image,
            queue,
            report,
            tag,
            lds_bytes: dispatch.lds_bytes.next_multiple_of(LDS_STEP),
            first_workgroup: [0; 3],
            padding: 0,
        })
    }

    /// The function for a launch, and the threads of its blocks.
    fn function(
        &self,
        card: &'static Card,
        wanted: &Variant,
    ) -> Result<(Handle, u32), DeviceError> {
        let mut modules = self.modules.lock();
        let known = modules.iter().position(|module| module.variant.covers(wanted));
        let index = known.unwrap_or(modules.len());
        if known.is_none() {
            let last = modules.iter().rfind(|module| module.variant.resembles(wanted));
            let variant = last.map_or_else(|| wanted.clone(), |last| last.variant.widened(wanted));
            modules.push(self.compile(card, variant)?);
        }
        Ok((modules[index].function, modules[index].threads))
    }

    fn compile(&self, card: &'static Card, variant: Variant) -> Result<Module, DeviceError> {
        let wave_ptx::Module { mut text, threads } = self.code.module(&variant);
        text.push('\0');
        let (mut handle, mut log) = (Handle::default(), [0u8; 512]);
        let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1];
        // SAFETY: the text is terminated, and the options describe the log.
        let loaded = card.gpu.call(|cuda| unsafe {
            (cuda.cuModuleLoadDataEx)(
                &mut handle,
                text.as_ptr(),
                JIT_OPTIONS.len() as u32,
                JIT_OPTIONS.as_ptr(),
                values.as_mut_ptr(),
            )
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        let detail = log.lines().next().map_or(String::new(), |line| format!(" ({line})"));
        let action = format!("compile the kernel {}{detail}", self.name);
        loaded.map_err(|failure| failure.cannot(&action))?;

        let mut module = Module { card, variant, handle, function: Handle::default(), threads };
        // SAFETY: the module is loaded, and only the function's handle is written.
        let found = card.gpu.call(|cuda| unsafe {
            (cuda.cuModuleGetFunction)(&mut module.function, handle, wave_ptx::ENTRY.as_ptr())
        });
        let ready = found.and_then(|()| {
            // SAFETY: the function has been found.
            card.gpu.call(|cuda| unsafe {
                (cuda.cuFuncSetAttribute)(
                    module.function,
                    MAX_DYNAMIC_SHARED_BYTES,
                    card.max_shared_bytes,
                )
            })
        });
        ready.map(|()| module).map_err(|failure| failure.cannot(&action))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: each stream keeps its kernels until they have run. Unloading fails only once the GPU is lost.
        let _ = self.card.gpu.call(|cuda| unsafe { (cuda.cuModuleUnload)(self.handle) });
    }
}

#[test]
fn spans_cover_an_axis_once() {
    let span = |first, count, size| Span { first, count, size };
    assert!(spans(64, 8, 100).eq([span(0, 8, 8)]));
    assert!(spans(3, 8, 100).eq([span(0, 1, 3)]));
    assert!(spans(43, 8, 3).eq([span(0, 3, 8), span(3, 2, 8), span(5, 1, 3)]));
}
