//! A translated kernel.

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use wave_ir::{Function, Op, Trap, passes};
use wave_lift::{Gap, Source};

use crate::fault::{Fault, FaultKind};
use crate::guard::Stop;
use crate::tiering::Variant;
use crate::{TranslateError, interpreter};

/// A kernel in IR, with whatever has been made of it to run it.
pub struct Kernel {
    name: String,
    /// The address of its code object.
    pub(crate) image: u64,
    pub(crate) function: Function,
    pub(crate) pauses: bool,
    /// Whether it may wait for other workgroups.
    pub(crate) yields: bool,
    gaps: Vec<Gap>,
    calls_pointers: bool,
    interpreted: OnceLock<interpreter::Program>,
    /// By the size of the workgroup.
    variants: RwLock<FxHashMap<[u32; 3], Arc<Variant>>>,
}

impl Kernel {
    /// Translates a kernel and all that it may call. Its code object must stay in place while it runs.
    pub fn translate(source: &Source<'_>) -> Result<Kernel, TranslateError> {
        let lifted = wave_lift::lift(source)?;
        let image = source.image.as_ptr().expose_provenance() as u64;
        Ok(Kernel {
            image,
            gaps: lifted.gaps,
            calls_pointers: lifted.calls_pointers,
            ..Kernel::from_ir(source.name, passes::optimise(lifted.function))
        })
    }

    /// A kernel that runs `function`, and has no code object.
    pub fn from_ir(name: &str, function: Function) -> Kernel {
        Kernel {
            name: name.to_owned(),
            image: 0,
            pauses: function.contains(Op::pauses),
            yields: function.contains(|op| matches!(op, Op::Yield | Op::Sleep)),
            function,
            gaps: Vec::new(),
            calls_pointers: false,
            interpreted: OnceLock::new(),
            variants: RwLock::default(),
        }
    }

    /// The same kernel, for running in a [`View`](crate::View) with any offset.
    pub fn displaced(self) -> Kernel {
        Kernel {
            image: self.image,
            gaps: self.gaps,
            ..Kernel::from_ir(&self.name, passes::displace(&self.function))
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// See [`wave_lift::Lifted::calls_pointers`].
    pub fn calls_pointers(&self) -> bool {
        self.calls_pointers
    }

    /// Its IR.
    pub fn function(&self) -> &Function {
        &self.function
    }

    pub(crate) fn interpreted(&self) -> &interpreter::Program {
        self.interpreted
            .get_or_init(|| interpreter::Program::new(&passes::expand(self.function.clone())))
    }

    pub(crate) fn variant(&self, size: [u32; 3]) -> Arc<Variant> {
        let known = self.variants.read().get(&size).cloned();
        known.unwrap_or_else(|| {
            self.variants
                .write()
                .entry(size)
                .or_insert_with(|| Arc::new(Variant::new(size)))
                .clone()
        })
    }

    pub(crate) fn fault(&self, kind: FaultKind) -> Fault {
        Fault { kind, kernel: self.name.clone(), workgroup: [0; 3], offset: None }
    }

    pub(crate) fn explain(&self, stop: Stop, workgroup: [u32; 3], view: u64) -> Fault {
        let (kind, offset) = match stop {
            Stop::BadAddress { address, pc } => {
                (FaultKind::BadAddress { address: address.wrapping_sub(view) }, pc)
            }
            Stop::Trap(Trap::Abort, pc) => (FaultKind::Trap, Some(pc)),
            Stop::Trap(Trap::BadJump, _) => (FaultKind::BadJump, None),
            Stop::Trap(Trap::Unsupported, pc) => {
                (FaultKind::unsupported_at(&self.gaps, pc), Some(pc))
            }
        };
        Fault { workgroup, offset, ..self.fault(kind) }
    }
}
