//! Tracks whether a connection transfers data fast enough to stay open when the server is full.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

/// A connection that keeps up this many bytes a second is never closed to make room.
const LEAST_RATE: u64 = 1000;
/// A connection starts `HEAD_START` ahead of the minimum rate, and can get at most `LONGEST_LEAD` ahead.
const HEAD_START: Duration = Duration::from_secs(1);
const LONGEST_LEAD: Duration = Duration::from_secs(30);

pub(super) struct Pace {
    opened: Instant,
    /// For how long after opening the bytes transferred so far satisfy the minimum rate.
    earned_millis: AtomicU64,
}

impl Pace {
    pub(super) fn new() -> Pace {
        Pace { opened: Instant::now(), earned_millis: (HEAD_START.as_millis() as u64).into() }
    }

    pub(super) fn earned_until(&self) -> Instant {
        self.opened + Duration::from_millis(self.earned_millis.load(Relaxed))
    }

    fn count(&self, bytes: usize) {
        let max_millis = (self.opened.elapsed() + LONGEST_LEAD).as_millis() as u64;
        self.earned_millis
            .store(max_millis.min(self.earned_millis.load(Relaxed) + bytes as u64 * 1000 / LEAST_RATE), Relaxed);
    }

    fn count_written(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        written.map_ok(|bytes| {
            self.count(bytes);
            bytes
        })
    }
}

pub(super) struct Paced {
    pub(super) stream: TcpStream,
    pub(super) pace: Arc<Pace>,
}

impl AsyncRead for Paced {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        Pin::new(&mut self.stream)
            .poll_read(context, buffer)
            .map_ok(|()| self.pace.count(buffer.filled().len() - before))
    }
}

impl AsyncWrite for Paced {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Paced { stream, pace } = self.get_mut();
        pace.count_written(Pin::new(stream).poll_write_vectored(context, buffers))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
