//! The code objects that a device has loaded. A kernel of one may be given a pointer to a function of another.

use std::sync::{Arc, OnceLock, Weak};

use amd_common::code_object::CodeObject;
use amd_common::device::{DeviceError, MemoryKind};
use parking_lot::Mutex;
use wave_lift::{Library, Source, isa};

use crate::platform::{AnyPlatform, Block, Platform};

/// A code object, relocated in memory that kernels can reach.
pub(crate) struct Image {
    pub code: Arc<CodeObject>,
    pub memory: Block,
    /// For the translator, where the host cannot reach `memory`.
    host_copy: Option<Box<[u8]>>,
    function_pointers: Vec<u64>,
    exported_functions: OnceLock<Vec<u32>>,
}

impl Image {
    /// The kernel whose descriptor is at that offset.
    pub fn source<'a>(&'a self, name: &'a str, descriptor: usize) -> Source<'a> {
        // SAFETY: the translator reads code and constants; kernels write only variables.
        let bytes = self.host_copy.as_deref().unwrap_or_else(|| unsafe { self.memory.bytes() });
        Source::new(&self.code, bytes, &self.function_pointers, name, descriptor)
    }

    fn exported_functions(&self) -> &[u32] {
        self.exported_functions.get_or_init(|| self.source("", 0).exported_functions())
    }

    pub fn as_library_of(&self, caller: &Image) -> Library<'_> {
        let Source { image, code, .. } = self.source("", 0);
        let distance = self.memory.address().wrapping_sub(caller.memory.address());
        Library { image, code, distance, functions: self.exported_functions() }
    }
}

#[derive(Default)]
pub(crate) struct Images(Mutex<Vec<Weak<Image>>>);

impl Images {
    pub fn load(
        &self,
        platform: &Arc<AnyPlatform>,
        code: Arc<CodeObject>,
    ) -> Result<Arc<Image>, DeviceError> {
        let size = code.image_size();
        let mut memory = Block::zeroed(platform, MemoryKind::Device, size, Block::PAGE)?;
        let base = memory.address();
        let mut host_copy = platform.is_remote().then(|| vec![0; size].into_boxed_slice());
        // SAFETY: with no copy the host reaches the block, and no kernel knows it yet.
        let bytes = host_copy.as_deref_mut().unwrap_or_else(|| unsafe { memory.bytes_mut() });
        let function_pointers = code.load_into(bytes, base)?;
        host_copy.iter().try_for_each(|bytes| memory.upload(bytes))?;
        let image = Arc::new(Image {
            code,
            memory,
            host_copy,
            function_pointers,
            exported_functions: OnceLock::new(),
        });
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|image| image.strong_count() > 0);
        }
        all.push(Arc::downgrade(&image));
        Ok(image)
    }

    /// The others that have functions which `caller` could be given.
    pub fn libraries_of(&self, caller: &Arc<Image>) -> Vec<Arc<Image>> {
        let mut all: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        let isa = |image: &Image| isa(image.code.target().processor);
        all.retain(|other| {
            !Arc::ptr_eq(other, caller)
                && isa(other) == isa(caller)
                && !other.exported_functions().is_empty()
        });
        all
    }
}
