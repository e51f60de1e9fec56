//! CRAM-MD5, by which a v0 driver proves that it knows a secret. The secret never travels, so
//! haggle needs a copy of it, and uses that upstream only for a driver that has proved it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use haggle_client::Credentials;
use haggle_mesos::v0::Pid;
use hmac::{Hmac, Mac};
use md5::Md5;

pub(super) const MECHANISM: &str = "CRAM-MD5";
/// For how long a challenge, and then a proof, is good.
const LIFETIME: Duration = Duration::from_secs(300);
const MAX_ENTRIES: usize = 8192;

/// Challenges by the pid that must answer them, and proofs by the scheduler's.
#[derive(Default)]
pub(super) struct Challenges {
    open: Expiring<(Pid, String)>,
    proved: Expiring<Credentials>,
}

impl Challenges {
    /// `sender` wants to authenticate for `scheduler`, and is to sign `challenge`.
    pub(super) fn begin(&mut self, sender: Pid, peer: IpAddr, scheduler: Pid, challenge: String) {
        self.open.insert(sender, peer, (scheduler, challenge));
    }

    pub(super) fn challenge(&self, sender: &Pid, peer: IpAddr) -> Option<&str> {
        self.open.get(sender, peer).map(|open| open.1.as_str())
    }

    /// Whether `answer`, a principal and a signature, is right. There is one try. `None` if no
    /// challenge is open, as after a restart, and then the driver starts over by itself.
    pub(super) fn answer(
        &mut self,
        sender: &Pid,
        peer: IpAddr,
        answer: &[u8],
        known: &[Credentials],
    ) -> Option<bool> {
        let (scheduler, challenge) = self.open.get(sender, peer)?.clone();
        self.open.0.remove(&(sender.clone(), peer));
        let answer = String::from_utf8_lossy(answer);
        let (principal, signature) = answer.rsplit_once(' ').unwrap_or_default();
        let signs = |it: &&Credentials| {
            let mac = Hmac::<Md5>::new_from_slice(it.secret.as_bytes()).ok();
            let mac = mac.zip(hex::decode(signature).ok());
            mac.is_some_and(|(mac, signature)| {
                mac.chain_update(&challenge).verify_slice(&signature).is_ok()
            })
        };
        let proved = known.iter().filter(|it| it.principal == principal).find(signs);
        Some(proved.map(|it| self.proved.insert(scheduler, peer, it.clone())).is_some())
    }

    /// `scheduler` has gone, and its proof goes with it.
    pub(super) fn forget(&mut self, scheduler: &Pid, peer: IpAddr) {
        self.proved.0.remove(&(scheduler.clone(), peer));
    }

    /// What `scheduler` has proved.
    pub(super) fn proof(&self, scheduler: &Pid, peer: IpAddr) -> Option<&Credentials> {
        self.proved.get(scheduler, peer)
    }
}

struct Expiring<T>(HashMap<(Pid, IpAddr), (Instant, T)>);

impl<T> Expiring<T> {
    fn insert(&mut self, pid: Pid, peer: IpAddr, value: T) {
        if self.0.len() >= MAX_ENTRIES {
            // The newest stay, so that a flood cannot shut a driver out for longer than it lasts.
            let mut times = Vec::from_iter(self.0.values().map(|entry| entry.0));
            let median = *times.select_nth_unstable(MAX_ENTRIES / 2).1;
            self.0.retain(|_, entry| entry.0 > median);
        }
        self.0.insert((pid, peer), (Instant::now(), value));
    }

    fn get(&self, pid: &Pid, peer: IpAddr) -> Option<&T> {
        let (since, value) = self.0.get(&(pid.clone(), peer))?;
        (since.elapsed() < LIFETIME).then_some(value)
    }
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}
