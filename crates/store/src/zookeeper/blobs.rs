//! Large values, which are kept in nodes of their own beside the log.
//!
//! The log holds only a reference to such a blob, so that a snapshot need not copy it. That matters
//! because ZooKeeper keeps everything in memory, and its recent writes more than once.

use sha2::{Digest, Sha256};
use zookeeper_client as zk;

use super::NODE_SIZE;
use super::fence::FencedClient;
use crate::{Entries, Error};

/// The first byte of a logged value that is followed by the value itself.
const INLINE: u8 = 0;
/// The first byte of a logged value that is followed by `SHA256/NODE_COUNT`, a [`Reference`].
const REFERENCE: u8 = 1;

/// What the log holds in place of a large value.
struct Reference<'a> {
    /// The value's SHA-256, in hexadecimal.
    digest: &'a str,
    /// How many nodes the value is split into.
    node_count: usize,
}

/// Whether `value` is too large to be written in the log itself.
pub(super) fn is_large(value: &[u8]) -> bool {
    value.len() > NODE_SIZE
}

/// Returns the logged form of a value that is written in the log itself.
pub(super) fn inline(value: &[u8]) -> Vec<u8> {
    [&[INLINE], value].concat()
}

/// Returns the logged form of `value`. A large value is first stored as a blob.
pub(super) async fn put(session: &FencedClient, value: &[u8]) -> Result<Vec<u8>, Error> {
    if !is_large(value) {
        return Ok(inline(value));
    }
    let digest = hex::encode(Sha256::digest(value));
    for (number, chunk) in value.chunks(NODE_SIZE).enumerate() {
        let path = node_path(session, &digest, number);
        // A node's name determines its contents, so a node that is filled need not be written again.
        let stat = session.client.check_stat(&path).await;
        let is_filled = matches!(stat, Ok(Some(stat)) if stat.data_length > 0);
        if !is_filled {
            session
                .transact(Some(&path), |transaction| transaction.add_set_data(&path, chunk, None))
                .await?;
        }
    }
    Ok(Reference { digest: &digest, node_count: value.len().div_ceil(NODE_SIZE) }.encode())
}

/// Returns the value whose logged form is `logged`. A blob is read and checked against its digest.
pub(super) async fn get(session: &FencedClient, mut logged: Vec<u8>) -> Result<Vec<u8>, Error> {
    let Some(Reference { digest, node_count }) = Reference::decode(&logged) else {
        let tag_length = logged.len().min(1);
        return Ok(logged.split_off(tag_length));
    };
    let mut value = Vec::new();
    for number in 0..node_count {
        match session.client.get_data(&node_path(session, digest, number)).await {
            Ok((chunk, _)) => value.extend(chunk),
            Err(zk::Error::NoNode) => break,
            Err(error) => return Err(error.into()),
        }
    }
    if hex::encode(Sha256::digest(&value)) != digest {
        return Err(session.damaged());
    }
    Ok(value)
}

/// Deletes every blob that `logged`, the whole state in its logged form, does not refer to.
pub(super) async fn delete_unused(session: &FencedClient, logged: &Entries) -> Result<(), Error> {
    let references: Vec<Reference<'_>> =
        logged.values().filter_map(|value| Reference::decode(value)).collect();
    let folder = folder(session);
    let mut unused = Vec::new();
    for name in session.client.list_children(&folder).await? {
        if !references.iter().any(|reference| name.starts_with(reference.digest)) {
            unused.push(format!("{folder}/{name}"));
        }
    }
    session.delete(&unused).await
}

/// The path of the node whose children are the blobs' nodes.
pub(super) fn folder(session: &FencedClient) -> String {
    format!("{}/blobs", session.address.path)
}

fn node_path(session: &FencedClient, digest: &str, number: usize) -> String {
    format!("{}/{digest}-{number}", folder(session))
}

impl<'a> Reference<'a> {
    fn encode(&self) -> Vec<u8> {
        let text = format!("{}/{}", self.digest, self.node_count);
        [&[REFERENCE], text.as_bytes()].concat()
    }

    /// Returns `None` if `logged` is not a reference.
    fn decode(logged: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(logged.strip_prefix(&[REFERENCE])?).ok()?;
        let (digest, node_count) = text.split_once('/')?;
        Some(Self { digest, node_count: node_count.parse().ok()? })
    }
}
