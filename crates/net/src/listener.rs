//! Accepting connections, up to a cap.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::sleep;

use super::connection::{Activity, Connection, Phase};

/// A port that is open.
pub struct Acceptor {
    /// What it is called in the log.
    pub name: &'static str,
    pub socket: TcpListener,
    /// For how long a connection may wait for its next request.
    pub idle_timeout: Duration,
    /// Becomes true when it is time to stop.
    pub stop: watch::Receiver<bool>,
}

/// The connections that are being served, each by a task of its own.
#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    by_task: HashMap<task::Id, (Activity, AbortHandle)>,
}

impl Acceptor {
    /// Has `serve` deal with each connection, until it is time to stop and no request is being worked
    /// on. `capacity` is the most connections that there may be now.
    pub async fn run<F>(mut self, capacity: impl Fn() -> usize, serve: impl Fn(Connection) -> F)
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (name, idle_timeout) = (self.name, self.idle_timeout);
        let mut connections = Connections::default();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                Some(ended) = connections.tasks.join_next_with_id() => {
                    connections.forget(ended);
                    continue;
                }
                _ = self.stop.wait_for(|stop| *stop) => break,
            };
            let connection = match accepted {
                Ok((socket, _)) => Connection::new(socket),
                Err(error) => {
                    tracing::warn!("{name} cannot take a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            if !connections.make_room(capacity()).await {
                continue;
            }
            let activity = connection.activity.clone();
            let served = serve(connection);
            connections.add(activity.clone(), async move {
                tokio::select! {
                    biased;
                    result = served => if let Err(error) = result {
                        tracing::debug!("{name} closed a connection: {error}");
                    },
                    () = activity.timed_out(idle_timeout) => {}
                }
            });
        }
        drop(self.socket);
        connections.finish_work().await;
    }
}

impl Connections {
    fn add(&mut self, activity: Activity, serve: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(serve);
        self.by_task.insert(task.id(), (activity, task));
    }

    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        self.by_task.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    /// Closes the least useful connections until there is room for one more. False if none may be closed.
    async fn make_room(&mut self, capacity: usize) -> bool {
        while self.by_task.len() >= capacity {
            let closable = self.by_task.values();
            let closable =
                closable.filter_map(|(activity, task)| Some((activity.usefulness()?, task)));
            let Some((_, least_useful)) = closable.min_by(|a, b| a.0.cmp(&b.0)) else {
                return false;
            };
            least_useful.abort();
            // Its descriptor is free only once its task has ended.
            if let Some(ended) = self.tasks.join_next_with_id().await {
                self.forget(ended);
            }
        }
        true
    }

    /// Lets those who wait for an answer hear it.
    async fn finish_work(mut self) {
        loop {
            // A response that has just been made is written meanwhile.
            sleep(Duration::from_millis(20)).await;
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
            if self.by_task.values().all(|(activity, _)| activity.phase() != Phase::Working) {
                return;
            }
        }
    }
}
