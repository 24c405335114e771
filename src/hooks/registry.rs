//! Who listens. Announcing takes no lock: it walks a list that subscribing replaces as a whole.

use super::announcement::Announcement;
use super::op::Op;
use crate::error::{Result, error};
use crate::event::lock;
use crate::process::PerProcess;
use arc_swap::ArcSwap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

type Callback<A> = Box<dyn Fn(&Op<A>) -> Result<()> + Send + Sync>;

/// Every announcement under way holds its list, so a callback is dropped only after its last call.
struct Subscriber<A> {
    id: u64,
    points: u32,
    /// Keeps announcements that hold an older list from calling it.
    cancelled: AtomicBool,
    callback: Callback<A>,
}

pub struct Registry<A> {
    /// The union of all subscribers' points.
    points: AtomicU32,
    subscribers: ArcSwap<Vec<Arc<Subscriber<A>>>>,
}

impl<A> Default for Registry<A> {
    fn default() -> Self {
        Self { points: AtomicU32::new(0), subscribers: ArcSwap::default() }
    }
}

impl<A: Announcement> Registry<A> {
    #[inline]
    pub fn is_listening(&self, points: u32) -> bool {
        self.points.load(Ordering::Relaxed) & points != 0
    }

    /// `tell_id` runs before the first call can, so that the callback may unsubscribe itself.
    pub fn subscribe(
        &self,
        points: u32,
        callback: impl Fn(&Op<A>) -> Result<()> + Send + Sync + 'static,
        tell_id: impl FnOnce(u64),
    ) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        tell_id(id);
        let subscriber = Subscriber { id, points, cancelled: AtomicBool::new(false), callback: Box::new(callback) };
        self.edit(|subscribers| subscribers.push(Arc::new(subscriber)));
    }

    pub fn unsubscribe(&self, id: u64) -> Result<()> {
        let removed = self.edit(|subscribers| {
            let subscriber = subscribers.remove(subscribers.iter().position(|subscriber| subscriber.id == id)?);
            subscriber.cancelled.store(true, Ordering::Relaxed);
            Some(())
        });
        removed.ok_or_else(|| error!(NotFound, "subscription {id} has ended, or belongs to another registry"))
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Vec<Arc<Subscriber<A>>>) -> T) -> T {
        static EDITING: PerProcess<Mutex<()>> = PerProcess::new();
        let editing = lock(EDITING.get());
        let mut subscribers = Vec::clone(&self.subscribers.load());
        let result = change(&mut subscribers);
        self.points.store(subscribers.iter().fold(0, |all, subscriber| all | subscriber.points), Ordering::Relaxed);
        let old = self.subscribers.swap(Arc::new(subscribers));
        // Dropping the old list can run a destructor, which may call the library.
        drop(editing);
        drop(old);
        result
    }

    /// Calls the subscribers in order, up to the first that fails.
    #[inline]
    pub fn announce(&self, point: u32, announcement: A) -> Result<()> {
        let subscribers = self.subscribers.load();
        let op = Op::new(announcement);
        let mut listening =
            subscribers.iter().filter(|s| s.points & point != 0 && !s.cancelled.load(Ordering::Relaxed));
        listening.try_for_each(|subscriber| (subscriber.callback)(&op)).map_err(|error| {
            let label = op.announcement().label();
            error.context(format_args!("a callback stopped the program at {:?} (index {})", label.name, label.index))
        })
    }
}
