//! A queue between threads that is bounded in bytes, since its items differ greatly in size.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

pub struct Sender<T> {
    items: mpsc::Sender<(T, usize)>,
    queued: Arc<AtomicUsize>,
    limit: usize,
}

pub struct Receiver<T> {
    items: mpsc::Receiver<(T, usize)>,
    queued: Arc<AtomicUsize>,
}

/// A queue that is full once `limit` bytes wait in it. The item that fills it may be of any size.
pub fn bounded<T>(limit: usize) -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::channel();
    let queued = Arc::<AtomicUsize>::default();
    (Sender { items: sender, queued: queued.clone(), limit }, Receiver { items: receiver, queued })
}

impl<T> Sender<T> {
    /// Queues an item of about so many `bytes`, unless the queue is full. Whether it did.
    #[must_use]
    pub fn try_send(&self, item: T, bytes: usize) -> bool {
        let has_room = !self.is_full();
        if has_room {
            self.send(item, bytes);
        }
        has_room
    }

    /// Queues an item even if the queue is full. The caller must then stop making more.
    pub fn send(&self, item: T, bytes: usize) {
        self.queued.fetch_add(bytes, Ordering::Relaxed);
        // With no receiver the item is dropped, and the queue soon counts as full.
        _ = self.items.send((item, bytes));
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued.load(Ordering::Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.queued_bytes() >= self.limit
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), queued: self.queued.clone(), limit: self.limit }
    }
}

impl<T> Receiver<T> {
    /// Waits for the next item. `None` once every sender has been dropped.
    pub fn wait(&self) -> Option<T> {
        self.items.recv().ok().map(|item| self.uncount(item))
    }

    /// The next item, if one is waiting.
    pub fn try_next(&self) -> Option<T> {
        self.items.try_recv().ok().map(|item| self.uncount(item))
    }

    fn uncount(&self, (item, bytes): (T, usize)) -> T {
        self.queued.fetch_sub(bytes, Ordering::Relaxed);
        item
    }
}
