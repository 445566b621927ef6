//! What `core::sys` gives the checked files, over loom. Any one fence or ordering can be taken out.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::Location;

pub use loom::thread::yield_now as spin;

/// A file and a line.
pub type Place = (&'static str, u32);

// Loom runs all of a model's threads on the test's own.
thread_local! {
    pub static SEEN: RefCell<BTreeSet<Place>> = const { RefCell::new(BTreeSet::new()) };
    pub static REMOVED: Cell<Option<Place>> = const { Cell::new(None) };
    pub static HAS_MEMBARRIER: Cell<bool> = const { Cell::new(false) };
    static THREADS: Cell<usize> = const { Cell::new(1) };
}

#[track_caller]
fn is_kept() -> bool {
    let place = (Location::caller().file(), Location::caller().line());
    SEEN.with_borrow_mut(|seen| seen.insert(place));
    REMOVED.get() != Some(place)
}

pub fn thread_id() -> usize {
    loom::thread_local!(static ID: usize = THREADS.replace(THREADS.get() + 1) + 1);
    ID.with(|id| *id)
}

pub fn stack_pointer() -> usize {
    1
}

pub fn is_alone() -> bool {
    false
}

/// No time passes, so nobody gives up.
pub fn nap() -> u64 {
    spin();
    0
}

/// `membarrier` makes each compiler fence in another thread a real one, so both are modelled as that.
#[track_caller]
pub fn fence_all_threads() -> bool {
    atomic::fence(atomic::Ordering::SeqCst);
    true
}

pub mod atomic {
    pub use loom::sync::atomic::Ordering;

    #[track_caller]
    pub fn compiler_fence(order: Ordering) {
        if super::HAS_MEMBARRIER.get() {
            fence(order);
        }
    }

    #[track_caller]
    pub fn fence(order: Ordering) {
        if super::is_kept() {
            loom::sync::atomic::fence(order);
        }
    }

    #[track_caller]
    fn weakened(order: Ordering) -> Ordering {
        if order == Ordering::Relaxed || super::is_kept() { order } else { Ordering::Relaxed }
    }

    macro_rules! atomics {
        ($($name:ident: $number:ty),*) => {$(
            #[derive(Default)]
            pub struct $name(loom::sync::atomic::$name);

            impl $name {
                pub fn new(value: $number) -> Self {
                    Self(loom::sync::atomic::$name::new(value))
                }

                #[track_caller]
                pub fn load(&self, order: Ordering) -> $number {
                    self.0.load(weakened(order))
                }

                #[track_caller]
                pub fn store(&self, value: $number, order: Ordering) {
                    self.0.store(value, weakened(order));
                }

                #[track_caller]
                pub fn compare_exchange(&self, old: $number, new: $number, won: Ordering, lost: Ordering) -> Result<$number, $number> {
                    self.0.compare_exchange(old, new, weakened(won), lost)
                }
            }
        )*};
    }

    atomics!(AtomicBool: bool, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
}
