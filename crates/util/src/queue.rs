//! A queue between threads that is bounded in bytes, since its items differ greatly in size.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

/// The sending end of a [`bounded`] queue. Sending never blocks.
pub struct Sender<T> {
    items: mpsc::Sender<Entry<T>>,
    queued: Arc<AtomicUsize>,
    limit: usize,
}

/// The receiving end of a [`bounded`] queue.
pub struct Receiver<T> {
    items: mpsc::Receiver<Entry<T>>,
    queued: Arc<AtomicUsize>,
}

/// An item, and the size that its sender gave for it.
struct Entry<T> {
    item: T,
    bytes: usize,
}

/// A queue that is full once `limit` bytes wait in it. The item that fills it may be of any size.
pub fn bounded<T>(limit: usize) -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::channel();
    let queued = Arc::<AtomicUsize>::default();
    (Sender { items: sender, queued: queued.clone(), limit }, Receiver { items: receiver, queued })
}

impl<T> Sender<T> {
    /// Queues an item of about so many `bytes`, unless the queue is full. Returns whether it was queued.
    #[must_use]
    pub fn try_send(&self, item: T, bytes: usize) -> bool {
        let has_room = !self.is_full();
        if has_room {
            self.send(item, bytes);
        }
        has_room
    }

    /// Queues an item even if the queue is full. The caller must then stop producing items.
    pub fn send(&self, item: T, bytes: usize) {
        self.queued.fetch_add(bytes, Ordering::Relaxed);
        // With no receiver the item is dropped, and the queue soon counts as full.
        _ = self.items.send(Entry { item, bytes });
    }

    /// The total size of the items that wait in the queue.
    pub fn queued_bytes(&self) -> usize {
        self.queued.load(Ordering::Relaxed)
    }

    /// Whether the items that wait have reached the queue's limit.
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
        self.items.recv().ok().map(|entry| self.dequeue(entry))
    }

    /// The next item, if one is waiting.
    pub fn try_next(&self) -> Option<T> {
        self.items.try_recv().ok().map(|entry| self.dequeue(entry))
    }

    fn dequeue(&self, entry: Entry<T>) -> T {
        self.queued.fetch_sub(entry.bytes, Ordering::Relaxed);
        entry.item
    }
}
