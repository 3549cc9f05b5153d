//! Handles. A handle is a number that is never used twice, so a stale or foreign one is always
//! caught, and nothing is ever read through it.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::LocalKey;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::shim::{Call, Param};
use crate::status::{Result, Status};

/// What C holds in place of an object.
pub type Handle = u64;

/// A handle's low bits are zero, which leaves them to number the parts of its object.
pub const PART_BITS: u32 = 22;

/// No address has this bit, so handles and addresses can be keys of one registry.
const FIRST_HANDLE: Handle = 1 << 62;

pub(crate) fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_HANDLE);
    NEXT.fetch_add(1 << PART_BITS, Relaxed)
}

/// A kind of object that C holds handles to.
pub trait Handled: Sized + 'static {
    /// The status for a handle that names no such object.
    const UNKNOWN: Status;

    fn registry() -> &'static Registry<Self>;
}

/// An object that was found by its handle. It stays alive while this does.
#[expect(clippy::redundant_allocation, reason = "cloning the `Rc` is not an atomic operation")]
pub struct Ref<T>(Rc<Arc<T>>);

impl<T> Ref<T> {
    pub(crate) fn new(object: Arc<T>) -> Self {
        Self(Rc::new(object))
    }

    pub(crate) fn share(&self) -> Arc<T> {
        Arc::clone(&self.0)
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Handled> Param for Ref<T> {
    type C = Handle;

    #[inline]
    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        T::registry().get(handle)
    }
}

/// The objects that one thread has looked up since the last removal. With it, a repeated lookup
/// takes no lock and writes no shared memory. It keeps them alive until the thread's next lookup.
pub struct Recent<T>(RefCell<(u64, FxHashMap<Handle, Ref<T>>)>);

impl<T> Recent<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new((0, FxHashMap::with_hasher(FxBuildHasher))))
    }
}

/// The live objects of one kind.
pub struct Registry<T: 'static> {
    objects: RwLock<FxHashMap<Handle, Arc<T>>>,
    removals: AtomicU64,
    recent: Option<&'static LocalKey<Recent<T>>>,
}

impl<T: Handled> Registry<T> {
    pub(crate) const fn new(recent: Option<&'static LocalKey<Recent<T>>>) -> Self {
        let objects = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
        Self { objects, removals: AtomicU64::new(0), recent }
    }

    pub(crate) fn add(&self, object: T) -> Handle {
        let handle = new_handle();
        self.add_as(handle, object);
        handle
    }

    /// Adds an object under a key of the caller's, and says whether that key was free.
    pub(crate) fn add_as(&self, key: Handle, object: T) -> bool {
        let mut objects = self.objects.write();
        !objects.contains_key(&key) && objects.insert(key, Arc::new(object)).is_none()
    }

    #[inline]
    pub(crate) fn get(&self, handle: Handle) -> Result<Ref<T>> {
        let look_up = || self.objects.read().get(&handle).cloned().map(Ref::new).ok_or(T::UNKNOWN);
        let found = self.with_recent(|recent| match recent.get(&handle) {
            Some(object) => Ok(object.clone()),
            None => look_up().inspect(|object| drop(recent.insert(handle, object.clone()))),
        });
        found.unwrap_or_else(look_up)
    }

    /// The caller drops the object, outside the registry's lock.
    pub(crate) fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        let object = self.objects.write().remove(&handle).ok_or(T::UNKNOWN)?;
        self.removals.fetch_add(1, Release);
        self.with_recent(|_| ());
        Ok(object)
    }

    pub(crate) fn remove_if(&self, doomed: impl Fn(&T) -> bool) {
        for (handle, _) in self.all().into_iter().filter(|(_, object)| doomed(object)) {
            let _ = self.remove(handle);
        }
    }

    pub(crate) fn all(&self) -> Vec<(Handle, Arc<T>)> {
        self.objects.read().iter().map(|(&handle, object)| (handle, object.clone())).collect()
    }

    /// Brings the thread's cache up to date and uses it, unless there is none or it was destroyed.
    #[inline]
    fn with_recent<R>(&self, act: impl FnOnce(&mut FxHashMap<Handle, Ref<T>>) -> R) -> Option<R> {
        let refreshed = self.recent?.try_with(|recent| {
            let (seen, objects) = &mut *recent.0.borrow_mut();
            let removals = self.removals.load(Acquire);
            if std::mem::replace(seen, removals) != removals {
                objects.clear();
            }
            act(objects)
        });
        refreshed.ok()
    }
}

/// Gives a type its registry. With `cached`, each thread also keeps its [`Recent`] lookups.
macro_rules! handled {
    ($type:ty, $unknown:ident) => {
        $crate::registry::handled!(@with None, $type, $unknown);
    };
    ($type:ty, $unknown:ident, cached) => {
        $crate::registry::handled!(@with {
            use $crate::registry::Recent;
            thread_local!(static RECENT: Recent<$type> = const { Recent::new() });
            Some(&RECENT)
        }, $type, $unknown);
    };
    (@with $recent:expr, $type:ty, $unknown:ident) => {
        impl $crate::registry::Handled for $type {
            const UNKNOWN: $crate::status::Status = $crate::status::Status::$unknown;

            #[inline]
            fn registry() -> &'static $crate::registry::Registry<Self> {
                use $crate::registry::Registry;
                static REGISTRY: Registry<$type> = Registry::new($recent);
                &REGISTRY
            }
        }
    };
}
pub(crate) use handled;
