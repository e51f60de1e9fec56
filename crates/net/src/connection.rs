//! One accepted connection: what it is doing, and when it has been at that for too long.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

/// The time for a request's head to arrive, from its first byte.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// For how long a refused request is read and thrown away before its connection is closed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// What a connection is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It waits for the next request, or for the peer to read the last response.
    Idle,
    /// A request's head is arriving.
    Head,
    /// A request's body is arriving. Whoever reads that keeps the time.
    Body,
    /// haggle is working on a request.
    Working,
    /// It carries a framework's events, and is never closed to make room.
    Streaming,
}

/// A connection's state, shared between the code that serves it and its listener.
#[derive(Clone)]
pub struct Activity(watch::Sender<State>);

#[derive(Clone, Copy)]
struct State {
    phase: Phase,
    since: Instant,
    /// Whether it has carried a call of a subscribed framework.
    trusted: bool,
}

/// Connections are closed in this order when a port is full.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Usefulness {
    trusted: bool,
    working: bool,
    since: Instant,
}

/// A socket that keeps its [`Activity`] up to date as bytes come and go.
pub struct Connection {
    pub socket: TcpStream,
    pub activity: Activity,
}

impl Activity {
    /// Moves to `phase`. A stream of events stays one.
    pub fn enter(&self, phase: Phase) {
        self.0.send_if_modified(|state| {
            let changes = state.phase != phase && state.phase != Phase::Streaming;
            if changes {
                state.phase = phase;
                state.since = Instant::now();
            }
            changes
        });
    }

    /// Notes that a subscribed framework uses the connection, so that others are closed before it.
    pub fn trust(&self) {
        self.0.send_if_modified(|state| !std::mem::replace(&mut state.trusted, true));
    }

    pub(super) fn phase(&self) -> Phase {
        self.0.borrow().phase
    }

    /// `None` if the connection must not be closed.
    pub(super) fn usefulness(&self) -> Option<Usefulness> {
        let State { phase, since, trusted } = *self.0.borrow();
        let working = phase == Phase::Working;
        (phase != Phase::Streaming).then_some(Usefulness { trusted, working, since })
    }

    /// Waits until a head has taken too long, or the connection has been idle for `idle_timeout`.
    pub(super) async fn timed_out(&self, idle_timeout: Duration) {
        let mut states = self.0.subscribe();
        loop {
            let State { phase, since, .. } = *states.borrow_and_update();
            let deadline = match phase {
                Phase::Idle => since + idle_timeout,
                Phase::Head => since + HEAD_TIMEOUT,
                Phase::Body | Phase::Working | Phase::Streaming => {
                    _ = states.changed().await;
                    continue;
                }
            };
            if timeout_at(deadline, states.changed()).await.is_err() {
                return;
            }
        }
    }

    fn note_written(&self) {
        self.0.send_if_modified(|state| {
            let is_idle = state.phase == Phase::Idle;
            if is_idle {
                state.since = Instant::now();
            }
            is_idle
        });
    }
}

impl Connection {
    pub(super) fn new(socket: TcpStream) -> Self {
        let state = State { phase: Phase::Idle, since: Instant::now(), trusted: false };
        Self { socket, activity: Activity(watch::Sender::new(state)) }
    }

    /// Closes the connection so that a peer which is still sending can read its refusal. Closing with
    /// bytes unread would reset the connection, and the refusal would be lost.
    pub async fn close_gently(mut self) {
        _ = self.socket.shutdown().await;
        let mut discarded = vec![0; 16 << 10];
        let drain = async { while let Ok(1..) = self.socket.read(&mut discarded).await {} };
        _ = timeout(DRAIN_TIMEOUT, drain).await;
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        if buffer.filled().len() > before && self.activity.phase() == Phase::Idle {
            self.activity.enter(Phase::Head);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(context, bytes))?;
        self.activity.note_written();
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
