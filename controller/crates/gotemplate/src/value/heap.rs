//! Keeps values from exhausting memory or the stack: counts live bytes, drops deep values in a loop, and breaks cycles.
//!
//! The state is per thread. An execution runs on one thread and looks only at the change since it began, so a string
//! that is made on one thread and dropped on another does no harm.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Weak;

use super::Value;
use super::map::Storage;

/// Levels that a drop may recurse before it queues the rest.
const MAX_DROP_DEPTH: usize = 48;

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static HAS_DEFERRED: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
    static SUSPECTS: RefCell<Option<Vec<Weak<Storage>>>> = const { RefCell::new(None) };
}

/// Bytes taken on this thread less bytes given back.
#[inline]
pub(crate) fn live() -> isize {
    LIVE.get()
}

#[inline]
pub(crate) fn take(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_add_unsigned(bytes));
}

#[inline]
pub(crate) fn give_back(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_sub_unsigned(bytes));
}

/// Drops the contents of a container with bounded recursion.
#[inline]
pub(super) fn drop_contents<C, I: Iterator<Item = Value>>(
    contents: C,
    into_values: impl FnOnce(C) -> I,
) {
    let depth = DROP_DEPTH.get();
    if depth >= MAX_DROP_DEPTH {
        HAS_DEFERRED.set(true);
        let containers: Vec<Value> = into_values(contents).filter(Value::is_container).collect();
        DEFERRED.with_borrow_mut(|queue| queue.extend(containers));
        return;
    }
    DROP_DEPTH.set(depth + 1);
    drop(contents);
    if depth == 0 && HAS_DEFERRED.get() {
        while let Some(value) = DEFERRED.with_borrow_mut(Vec::pop) {
            drop(value);
        }
        DEFERRED.take();
        HAS_DEFERRED.set(false);
    }
    DROP_DEPTH.set(depth);
}

/// Records a map into which a container was inserted, since only that can close a cycle. Returns false if this thread
/// has no [`CycleGuard`].
pub(super) fn suspect(map: impl FnOnce() -> Weak<Storage>) -> bool {
    SUSPECTS.with_borrow_mut(|suspects| {
        let Some(suspects) = suspects else { return false };
        if suspects.len() == suspects.capacity() {
            suspects.retain(|map| map.strong_count() > 0);
            suspects.reserve(suspects.len());
        }
        suspects.push(map());
        true
    })
}

/// Frees maps that contain themselves. When it is dropped, every map into which a map, list or object was inserted
/// during its life is emptied, so take what you need from the values first.
#[derive(Debug)]
pub struct CycleGuard {
    outer: Option<Vec<Weak<Storage>>>,
    one_thread: PhantomData<Value>,
}

impl CycleGuard {
    /// Starts watching this thread.
    pub fn enter() -> Self {
        Self { outer: SUSPECTS.replace(Some(Vec::new())), one_thread: PhantomData }
    }
}

impl Drop for CycleGuard {
    fn drop(&mut self) {
        let suspects = SUSPECTS.replace(self.outer.take()).unwrap_or_default();
        suspects.iter().filter_map(Weak::upgrade).for_each(|map| map.release());
    }
}
