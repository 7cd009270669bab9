//! Tracks whether a connection transfers data fast enough to stay open when the server is full.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

/// A connection that keeps up this many bytes a second is never closed to make room.
const MIN_BYTES_PER_SECOND: u64 = 1000;
/// A connection starts `HEAD_START` ahead of the minimum rate, and can get at most `MAX_LEAD` ahead.
const HEAD_START: Duration = Duration::from_secs(1);
const MAX_LEAD: Duration = Duration::from_secs(30);
/// hyper doubles a connection's buffer whenever a read fills it, and keeps it. Shorter reads leave it at 16 KiB.
const MAX_READ_BYTES: u64 = (16 << 10) - 1;

pub(super) struct TransferRate {
    opened: Instant,
    /// For how long after opening the bytes transferred so far satisfy the minimum rate.
    earned_millis: AtomicU64,
}

impl TransferRate {
    pub(super) fn new() -> TransferRate {
        TransferRate { opened: Instant::now(), earned_millis: (HEAD_START.as_millis() as u64).into() }
    }

    pub(super) fn fast_enough_until(&self) -> Instant {
        self.opened + Duration::from_millis(self.earned_millis.load(Relaxed))
    }

    fn count(&self, bytes: usize) {
        let max_millis = (self.opened.elapsed() + MAX_LEAD).as_millis() as u64;
        let earned = self.earned_millis.load(Relaxed) + bytes as u64 * 1000 / MIN_BYTES_PER_SECOND;
        self.earned_millis.store(earned.min(max_millis), Relaxed);
    }
}

pub(super) struct MeteredStream {
    pub(super) stream: TcpStream,
    pub(super) rate: Arc<TransferRate>,
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut (&mut self.stream).take(MAX_READ_BYTES)).poll_read(context, buffer);
        read.map_ok(|()| self.rate.count(buffer.filled().len() - before))
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let MeteredStream { stream, rate } = self.get_mut();
        Pin::new(stream).poll_write_vectored(context, buffers).map(|written| written.inspect(|&size| rate.count(size)))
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
