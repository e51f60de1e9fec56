//! Large values in ZooKeeper. They are kept beside the log, so that a snapshot need not copy them:
//! ZooKeeper has everything in memory, and its recent writes more than once.

use sha2::{Digest, Sha256};
use zookeeper_client as zk;

use crate::log::{NODE_SIZE, damaged};
use crate::{Entries, Error, Lease};

/// In the log, a value starts with one of these. A reference is `SHA256/NODES`.
const INLINE: u8 = 0;
const REFERENCE: u8 = 1;

/// A value as it stands in the log.
pub(crate) fn inline(value: &[u8]) -> Vec<u8> {
    [&[INLINE], value].concat()
}

/// Stores `value` if it is large, and gives what stands for it in the log.
pub(crate) async fn put(lease: &Lease, value: &[u8]) -> Result<Vec<u8>, Error> {
    if value.len() <= NODE_SIZE {
        return Ok(inline(value));
    }
    let digest = hex::encode(Sha256::digest(value));
    for (number, chunk) in value.chunks(NODE_SIZE).enumerate() {
        let path = node(lease, &digest, number);
        // A node's name says what is in it, so one that is filled need not be written again.
        let stat = lease.client.check_stat(&path).await;
        if !matches!(stat, Ok(Some(stat)) if stat.data_length > 0) {
            lease.transact(Some(&path), |it| it.add_set_data(&path, chunk, None)).await?;
        }
    }
    Ok([&[REFERENCE], format!("{digest}/{}", value.len().div_ceil(NODE_SIZE)).as_bytes()].concat())
}

/// The value that `logged` stands for.
pub(crate) async fn get(lease: &Lease, mut logged: Vec<u8>) -> Result<Vec<u8>, Error> {
    let Some((digest, nodes)) = reference(&logged) else {
        return Ok(logged.split_off(logged.len().min(1)));
    };
    let mut value = Vec::new();
    for number in 0..nodes {
        match lease.client.get_data(&node(lease, digest, number)).await {
            Ok((chunk, _)) => value.extend(chunk),
            Err(zk::Error::NoNode) => break,
            Err(error) => return Err(error.into()),
        }
    }
    if hex::encode(Sha256::digest(&value)) == digest { Ok(value) } else { Err(damaged(lease)) }
}

/// Removes whatever `logged`, the whole state, does not refer to.
pub(crate) async fn sweep(lease: &Lease, logged: &Entries) -> Result<(), Error> {
    let wanted: Vec<&str> = logged.values().filter_map(|value| Some(reference(value)?.0)).collect();
    let children = lease.client.list_children(&folder(lease)).await?;
    let kill_requested =
        children.iter().filter(|child| !wanted.iter().any(|digest| child.starts_with(digest)));
    lease.delete(kill_requested.map(|child| format!("{}/{child}", folder(lease))).collect()).await
}

pub(crate) fn folder(lease: &Lease) -> String {
    format!("{}/blobs", lease.address.path)
}

fn node(lease: &Lease, digest: &str, number: usize) -> String {
    format!("{}/{digest}-{number}", folder(lease))
}

fn reference(logged: &[u8]) -> Option<(&str, usize)> {
    let (digest, nodes) =
        str::from_utf8(logged.strip_prefix(&[REFERENCE])?).ok()?.split_once('/')?;
    Some((digest, nodes.parse().ok()?))
}
