//! Reading requests' bodies within one budget of memory, which all ports share.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use haggle_util::{RequestError, lock};

/// The time for a body to arrive, from its head.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The most bytes of bodies, arriving or in use, that the process holds.
const BUDGET: usize = 192 << 20;
/// The part of the budget that only bodies of one block may use.
const KEPT_FOR_SMALL: usize = 16 << 20;
/// Bodies arrive in blocks of one size, so that what one frees serves the next.
const BLOCK: usize = 64 << 10;

static BODIES: Mutex<Bodies> = Mutex::new(Bodies { used: 0, next: 0, arriving: BTreeMap::new() });

struct Bodies {
    used: usize,
    /// The number of the next body to start.
    next: u64,
    /// The blocks of each unfinished body, by its number. They are kept here, so that dropping one to
    /// make room frees its memory at once.
    arriving: BTreeMap<u64, Vec<Vec<u8>>>,
}

/// A body that is arriving. It may be dropped to make room for a later one.
pub struct Upload {
    number: u64,
    length: usize,
    limit: usize,
}

/// A whole body, which counts against the budget until this is dropped.
struct Received(Vec<u8>);

/// Reads a body of at most `limit` bytes. One that declares more is refused unread.
pub async fn read(body: Body, limit: usize) -> Result<Bytes, RequestError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let receive = async {
        let (mut upload, mut pieces) = (Upload::new(limit), body.into_data_stream());
        while let Some(piece) = pieces.next().await {
            let piece =
                piece.map_err(|_| RequestError::Unusable("the request is cut short".to_owned()))?;
            upload.push(&piece)?;
        }
        upload.finish()
    };
    let too_slow = |_| {
        RequestError::Unusable(format!("the request's body took over {} s", BODY_TIMEOUT.as_secs()))
    };
    tokio::time::timeout(BODY_TIMEOUT, receive).await.map_err(too_slow)?
}

pub fn too_large(limit: usize) -> RequestError {
    RequestError::TooLarge(format!("the request is over the limit of {} MiB", limit >> 20))
}

impl Upload {
    /// Starts a body of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let mut bodies = lock(&BODIES);
        let number = bodies.next;
        bodies.next += 1;
        bodies.arriving.insert(number, Vec::new());
        Self { number, length: 0, limit }
    }

    pub fn push(&mut self, mut piece: &[u8]) -> Result<(), RequestError> {
        if piece.len() > self.limit - self.length {
            return Err(too_large(self.limit));
        }
        let mut bodies = lock(&BODIES);
        bodies.make_room(piece.len(), self.length + piece.len() <= BLOCK)?;
        let Bodies { used, arriving, .. } = &mut *bodies;
        let blocks = arriving.get_mut(&self.number).ok_or_else(no_room)?;
        *used += piece.len();
        self.length += piece.len();
        while !piece.is_empty() {
            let room = blocks.last().map_or(0, |block| BLOCK - block.len());
            let (part, rest) = piece.split_at(room.min(piece.len()));
            match blocks.last_mut() {
                Some(block) if room > 0 => block.extend_from_slice(part),
                Some(_) => blocks.push(Vec::with_capacity(BLOCK)),
                None => blocks.push(Vec::new()),
            }
            piece = rest;
        }
        Ok(())
    }

    /// The whole body, which counts against the budget until every part of it has been dropped.
    pub fn finish(self) -> Result<Bytes, RequestError> {
        let blocks = lock(&BODIES).arriving.remove(&self.number).ok_or_else(no_room)?;
        Ok(Bytes::from_owner(Received(blocks.concat())))
    }
}

impl Bodies {
    /// Drops the oldest unfinished bodies until `bytes` more fit. A large body never displaces a small one.
    fn make_room(&mut self, bytes: usize, is_small: bool) -> Result<(), RequestError> {
        let budget = if is_small { BUDGET } else { BUDGET - KEPT_FOR_SMALL };
        let least_blocks = if is_small { 1 } else { 2 };
        while self.used + bytes > budget {
            let oldest = self.arriving.iter().find(|(_, blocks)| blocks.len() >= least_blocks);
            let (&number, _) = oldest.ok_or_else(no_room)?;
            self.discard(number);
        }
        Ok(())
    }

    fn discard(&mut self, number: u64) {
        if let Some(blocks) = self.arriving.remove(&number) {
            self.used -= blocks.iter().map(Vec::len).sum::<usize>();
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        lock(&BODIES).discard(self.number);
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        lock(&BODIES).used -= self.0.len();
    }
}

fn no_room() -> RequestError {
    RequestError::Unavailable("haggle is receiving too many large requests; try again".to_owned())
}
