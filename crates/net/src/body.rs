//! Reading requests' bodies within one budget of memory, which all ports share.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use haggle_util::{RequestError, lock};

/// How long a body may take to arrive, counted from the end of the request's head.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The most bytes that the process holds in bodies, whether they are arriving or in use.
const BUDGET: usize = 192 << 20;
/// The part of the budget that only [small](SizeClass::Small) bodies may use.
const RESERVED_FOR_SMALL: usize = 16 << 20;
/// Arriving bodies are kept in blocks of one size, so that the memory that one frees fits the next.
const BLOCK_SIZE: usize = 64 << 10;

static BODIES: Mutex<Bodies> =
    Mutex::new(Bodies { used: 0, next_id: 0, arriving: BTreeMap::new() });

/// A body that is still arriving. Its bytes may be dropped to make room for a later body, and then its
/// next call fails.
pub struct Upload {
    /// The body's key in [`Bodies::arriving`].
    id: u64,
    length: usize,
    limit: usize,
}

/// The process's account of the memory that bodies use.
struct Bodies {
    /// How many bytes of the budget are in use.
    used: usize,
    /// The id of the next body to start. A lower id means an older body.
    next_id: u64,
    /// The blocks of each unfinished body, by its id. They are kept here and not in the [`Upload`], so
    /// that dropping a body to make room frees its memory at once.
    arriving: BTreeMap<u64, Vec<Vec<u8>>>,
}

#[derive(Clone, Copy)]
enum SizeClass {
    /// The body fits in one block.
    Small,
    Large,
}

/// A whole body, which counts against the budget until this is dropped.
struct Received(Vec<u8>);

/// Reads a body of at most `limit` bytes. A body that declares a greater length is refused unread.
pub async fn read(body: Body, limit: usize) -> Result<Bytes, RequestError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let receive = async {
        let mut upload = Upload::new(limit);
        let mut pieces = body.into_data_stream();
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

/// Builds the error for a body of more than `limit` bytes.
pub fn too_large(limit: usize) -> RequestError {
    RequestError::TooLarge(format!("the request is over the limit of {} MiB", limit >> 20))
}

impl Upload {
    /// Starts a body of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let mut bodies = lock(&BODIES);
        let id = bodies.next_id;
        bodies.next_id += 1;
        bodies.arriving.insert(id, Vec::new());
        Self { id, length: 0, limit }
    }

    /// Appends `piece` to the body. Fails if the body goes over its limit, if the budget has no room, or
    /// if the body has been dropped to make room for another.
    pub fn push(&mut self, piece: &[u8]) -> Result<(), RequestError> {
        if piece.len() > self.limit - self.length {
            return Err(too_large(self.limit));
        }
        let new_length = self.length + piece.len();
        let class = if new_length <= BLOCK_SIZE { SizeClass::Small } else { SizeClass::Large };

        let mut bodies = lock(&BODIES);
        bodies.make_room(piece.len(), class)?;
        let blocks = bodies.arriving.get_mut(&self.id).ok_or_else(no_room)?;
        append_to_blocks(blocks, piece);
        bodies.used += piece.len();
        self.length = new_length;
        Ok(())
    }

    /// Returns the whole body, which counts against the budget until every slice of it is dropped.
    pub fn finish(self) -> Result<Bytes, RequestError> {
        let blocks = lock(&BODIES).arriving.remove(&self.id).ok_or_else(no_room)?;
        Ok(Bytes::from_owner(Received(blocks.concat())))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        lock(&BODIES).discard(self.id);
    }
}

impl Bodies {
    /// Drops the oldest unfinished bodies until `bytes` more of a body of this `class` fit. A large body
    /// never displaces a small one.
    fn make_room(&mut self, bytes: usize, class: SizeClass) -> Result<(), RequestError> {
        let budget = match class {
            SizeClass::Small => BUDGET,
            SizeClass::Large => BUDGET - RESERVED_FOR_SMALL,
        };
        let may_displace = |blocks: &[Vec<u8>]| match class {
            SizeClass::Small => !blocks.is_empty(),
            SizeClass::Large => blocks.len() > 1,
        };
        while self.used + bytes > budget {
            let oldest = self.arriving.iter().find(|(_, blocks)| may_displace(blocks));
            let (&id, _) = oldest.ok_or_else(no_room)?;
            self.discard(id);
        }
        Ok(())
    }

    fn discard(&mut self, id: u64) {
        if let Some(blocks) = self.arriving.remove(&id) {
            self.used -= blocks.iter().map(Vec::len).sum::<usize>();
        }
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

fn append_to_blocks(blocks: &mut Vec<Vec<u8>>, mut piece: &[u8]) {
    while !piece.is_empty() {
        match blocks.last_mut() {
            // The first block grows as needed, so that a short body does not take a whole block.
            None => blocks.push(Vec::new()),
            Some(block) if block.len() == BLOCK_SIZE => blocks.push(Vec::with_capacity(BLOCK_SIZE)),
            Some(block) => {
                let room = BLOCK_SIZE - block.len();
                let (part, rest) = piece.split_at(room.min(piece.len()));
                block.extend_from_slice(part);
                piece = rest;
            }
        }
    }
}

fn no_room() -> RequestError {
    RequestError::Unavailable("haggle is receiving too many large requests; try again".to_owned())
}
