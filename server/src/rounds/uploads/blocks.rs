//! Gathers the pieces of a body into blocks, within a memory budget that all uploads share. An upload that gets no
//! share goes on piece by piece, and one that is slow gives its share back, so no sender can hold up another.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub(super) const MAX_BLOCK_BYTES: u64 = 256 << 10;
static BUDGET: Semaphore = Semaphore::const_new(12 << 20);

/// How long an upload waits for a share of the budget, and then for the bytes to fill it.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    for_share: Duration,
    for_bytes: Duration,
}

impl Patience {
    /// For a file that fits in one block. It may then need no write at all, which is worth a wait.
    pub(super) const WHOLE_FILE: Patience =
        Patience { for_share: Duration::from_millis(250), for_bytes: Duration::from_secs(1) };
    pub(super) const PART: Patience = Patience { for_share: Duration::ZERO, for_bytes: Duration::from_millis(50) };
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) bytes: Bytes,
    /// The block's share of the budget.
    pub(super) _share: Option<SemaphorePermit<'static>>,
}

/// Reads up to about `wanted` bytes. Returns `None` at the end of the body.
pub(super) async fn next_block(
    data: &mut (impl Stream<Item = Bytes> + Unpin),
    wanted: u64,
    patience: Patience,
) -> Option<Block> {
    let first = data.next().await?;
    let wanted = wanted.min(MAX_BLOCK_BYTES) as u32;
    let share = match BUDGET.try_acquire_many(wanted) {
        _ if first.len() >= wanted as usize => None,
        Ok(share) => Some(share),
        Err(_) if patience.for_share.is_zero() => None,
        Err(_) => timeout(patience.for_share, BUDGET.acquire_many(wanted)).await.ok().and_then(Result::ok),
    };
    if share.is_none() {
        return Some(Block { bytes: first, _share: None });
    }
    let mut bytes = Vec::with_capacity(wanted as usize);
    bytes.extend_from_slice(&first);
    drop(first);
    let _ = timeout(patience.for_bytes, fill(&mut bytes, data, wanted.into())).await;
    Some(Block { bytes: bytes.into(), _share: share })
}

/// Reads until `bytes` has at least `wanted` bytes, or the body ends.
pub(super) async fn fill(bytes: &mut Vec<u8>, data: &mut (impl Stream<Item = Bytes> + Unpin), wanted: u64) {
    while (bytes.len() as u64) < wanted
        && let Some(piece) = data.next().await
    {
        // The last piece may overshoot, and must not double the allocation.
        bytes.reserve_exact(piece.len());
        bytes.extend_from_slice(&piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::stream;

    fn stalling(pieces: usize) -> impl Stream<Item = Bytes> + Unpin {
        stream::iter(vec![Bytes::from_static(b"piece"); pieces]).chain(stream::pending())
    }

    async fn length(pieces: usize, wanted: u64) -> usize {
        next_block(&mut stalling(pieces), wanted, Patience::PART).await.unwrap().bytes.len()
    }

    #[tokio::test]
    async fn neither_a_stalled_sender_nor_an_empty_budget_holds_up_a_block() {
        assert_eq!([length(3, 10).await, length(3, 100).await], [10, 15]);
        let _all = BUDGET.try_acquire_many(12 << 20).unwrap();
        assert_eq!(length(3, 100).await, 5);
    }
}
