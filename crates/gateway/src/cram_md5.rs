//! CRAM-MD5, the challenge and response by which a v0 driver proves that it knows a secret.
//!
//! The driver never sends the secret, so haggle needs a copy of it. haggle sends that copy to the master
//! only on behalf of a driver that has proved that it knows it.
//!
//! A driver authenticates from a pid of its own, the authenticatee, on behalf of its scheduler's pid.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use haggle_client::Credentials;
use haggle_mesos::v0::Pid;
use hmac::{Hmac, Mac};
use md5::Md5;

/// The mechanism's name in SASL.
pub(crate) const MECHANISM: &str = "CRAM-MD5";
/// For how long a challenge or a proof is valid.
const LIFETIME: Duration = Duration::from_secs(300);
/// The most challenges that are kept. As many proofs are kept.
const MAX_ENTRIES: usize = 8192;

/// The authentications that are under way or have succeeded. Each counts only for the `peer` address from
/// which it was made.
#[derive(Default)]
pub(crate) struct Authenticator {
    /// The unanswered challenges, by the authenticatee's pid.
    challenges: ExpiringMap<Challenge>,
    /// The credentials that have been proved, by the scheduler's pid.
    proofs: ExpiringMap<Credentials>,
}

/// What became of a response to a challenge.
pub(crate) enum Verdict {
    Proved,
    Wrong,
    /// No challenge is open, as after a restart of haggle. The driver will start over by itself.
    NoChallenge,
}

struct Challenge {
    /// The scheduler that a correct response authenticates.
    scheduler: Pid,
    /// What the authenticatee must sign.
    text: String,
}

impl Authenticator {
    /// Opens a challenge: `authenticatee` must sign `text` in order to authenticate `scheduler`.
    pub(crate) fn begin(&mut self, authenticatee: Pid, peer: IpAddr, scheduler: Pid, text: String) {
        self.challenges.insert(authenticatee, peer, Challenge { scheduler, text });
    }

    /// The text that `authenticatee` must sign, if it has an open challenge.
    pub(crate) fn challenge(&self, authenticatee: &Pid, peer: IpAddr) -> Option<&str> {
        Some(&self.challenges.get(authenticatee, peer)?.text)
    }

    /// Checks a `response`, which is `PRINCIPAL SIGNATURE`, against the `known` credentials. This closes
    /// the challenge, so there is only one try.
    pub(crate) fn verify(
        &mut self,
        authenticatee: &Pid,
        peer: IpAddr,
        response: &[u8],
        known: &[Credentials],
    ) -> Verdict {
        let Some(challenge) = self.challenges.remove(authenticatee, peer) else {
            return Verdict::NoChallenge;
        };
        let response = String::from_utf8_lossy(response);
        let Some((principal, signature)) = response.rsplit_once(' ') else { return Verdict::Wrong };
        for credentials in known {
            if credentials.principal == principal
                && is_signature(signature, &challenge.text, &credentials.secret)
            {
                self.proofs.insert(challenge.scheduler, peer, credentials.clone());
                return Verdict::Proved;
            }
        }
        Verdict::Wrong
    }

    /// The credentials that have been proved for `scheduler`, if any.
    pub(crate) fn proof(&self, scheduler: &Pid, peer: IpAddr) -> Option<&Credentials> {
        self.proofs.get(scheduler, peer)
    }

    /// Drops the proof of a `scheduler` that has gone.
    pub(crate) fn forget(&mut self, scheduler: &Pid, peer: IpAddr) {
        self.proofs.remove(scheduler, peer);
    }
}

/// Whether `signature` is the HMAC-MD5 of `text` under `secret`, in hexadecimal.
fn is_signature(signature: &str, text: &str, secret: &str) -> bool {
    let Ok(signature) = hex::decode(signature) else { return false };
    Hmac::<Md5>::new_from_slice(secret.as_bytes())
        .is_ok_and(|mac| mac.chain_update(text).verify_slice(&signature).is_ok())
}

/// A map of at most [`MAX_ENTRIES`] values, each of which expires after [`LIFETIME`].
struct ExpiringMap<T> {
    entries: HashMap<(Pid, IpAddr), Entry<T>>,
}

struct Entry<T> {
    inserted: Instant,
    value: T,
}

impl<T> ExpiringMap<T> {
    fn insert(&mut self, pid: Pid, peer: IpAddr, value: T) {
        if self.entries.len() >= MAX_ENTRIES {
            self.drop_older_half();
        }
        self.entries.insert((pid, peer), Entry { inserted: Instant::now(), value });
    }

    fn get(&self, pid: &Pid, peer: IpAddr) -> Option<&T> {
        let entry = self.entries.get(&(pid.clone(), peer))?;
        entry.is_valid().then_some(&entry.value)
    }

    /// Removes a value, and returns it unless it has expired.
    fn remove(&mut self, pid: &Pid, peer: IpAddr) -> Option<T> {
        let entry = self.entries.remove(&(pid.clone(), peer))?;
        entry.is_valid().then_some(entry.value)
    }

    /// Makes room. The newest entries stay, so a flood cannot shut a driver out for longer than it lasts.
    fn drop_older_half(&mut self) {
        let mut times: Vec<Instant> = self.entries.values().map(|entry| entry.inserted).collect();
        let (_, &mut median, _) = times.select_nth_unstable(MAX_ENTRIES / 2);
        self.entries.retain(|_, entry| entry.inserted > median);
    }
}

impl<T> Default for ExpiringMap<T> {
    fn default() -> Self {
        Self { entries: HashMap::new() }
    }
}

impl<T> Entry<T> {
    fn is_valid(&self) -> bool {
        self.inserted.elapsed() < LIFETIME
    }
}
