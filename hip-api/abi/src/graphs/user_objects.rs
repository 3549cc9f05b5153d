//! Objects of the program's whose lives are tied to graphs.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::GraphArg;
use crate::params::{Address, Out, require};
use crate::registry::{Handle, Handled, handled, new_handle};
use crate::status::Result;
use crate::streams::HostFunction;

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

/// It is destroyed when neither the program nor any graph has a share in it.
struct Life {
    handle: Handle,
    destroy: HostFunction,
    data: Address,
}

impl Drop for Life {
    fn drop(&mut self) {
        let _ = UserObject::registry().remove(self.handle);
        self.destroy.call(self.data);
    }
}

/// Some references to an object.
#[derive(Clone)]
struct Share {
    life: Arc<Life>,
    count: u64,
}

pub struct UserObject {
    life: Weak<Life>,
    /// The program's.
    share: Mutex<Option<Share>>,
}

handled!(UserObject, InvalidValue);

impl UserObject {
    /// Gives up some of the program's references, unless it has fewer.
    fn release(&self, count: u32) {
        let mut share = self.share.lock();
        share.iter_mut().for_each(|share| {
            share.count = share.count.checked_sub(count.into()).unwrap_or(share.count)
        });
        let last = share.take_if(|share| share.count == 0);
        drop(share);
        drop(last);
    }
}

/// Checks a count, and lets `act` have the object.
fn with_object(
    handle: Handle,
    count: u32,
    act: impl FnOnce(&UserObject, Arc<Life>) -> Result,
) -> Result {
    require((1..=i32::MAX as u32).contains(&count))?;
    let object = UserObject::registry().get(handle)?;
    act(&object, object.life.upgrade().ok_or(UserObject::UNKNOWN)?)
}

pub fn create_user_object(
    out: Out<Handle>,
    data: Address,
    destroy: HostFunction,
    count: u32,
    flags: u32,
) -> Result {
    require(
        destroy.is_some() && flags == NO_DESTRUCTOR_SYNC && (1..=i32::MAX as u32).contains(&count),
    )?;
    let (handle, count) = (new_handle(), count.into());
    let life = Arc::new(Life { handle, destroy, data });
    UserObject::registry().add_as(
        handle,
        UserObject { life: Arc::downgrade(&life), share: Some(Share { life, count }).into() },
    );
    out.give(handle)
}

pub fn retain_user_object(handle: Handle, count: u32) -> Result {
    with_object(handle, count, |object, life| {
        object.share.lock().get_or_insert(Share { life, count: 0 }).count += u64::from(count);
        Ok(())
    })
}

pub fn release_user_object(handle: Handle, count: u32) -> Result {
    with_object(handle, count, |object, _| {
        object.release(count);
        Ok(())
    })
}

/// Changes the number of a graph's references, and forgets the object when there are none.
fn recount(graph: &GraphArg, life: &Arc<Life>, change: impl FnOnce(u64) -> u64) -> Result {
    graph.with(|graph| {
        let count_in = |kept: &hip_api::Keepsake| {
            kept.downcast_ref::<Share>()
                .filter(|share| Arc::ptr_eq(&share.life, life))
                .map(|share| share.count)
        };
        let count = change(graph.keepsakes().iter().find_map(count_in).unwrap_or(0));
        graph.keepsakes().retain(|kept| count_in(kept).is_none());
        graph
            .keepsakes()
            .extend((count != 0).then(|| Arc::new(Share { life: life.clone(), count }) as _));
        Ok(())
    })
}

pub fn give_user_object(graph: GraphArg, handle: Handle, count: u32, flags: u32) -> Result {
    require(flags <= MOVE)?;
    with_object(handle, count, |object, life| {
        recount(&graph, &life, |had| had + u64::from(count))?;
        object.release(if flags == MOVE { count } else { 0 });
        Ok(())
    })
}

pub fn take_user_object(graph: GraphArg, handle: Handle, count: u32) -> Result {
    with_object(handle, count, |_, life| {
        recount(&graph, &life, |had| had.checked_sub(count.into()).unwrap_or(had))
    })
}
