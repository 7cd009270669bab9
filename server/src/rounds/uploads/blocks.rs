//! Gathers the pieces of a body into blocks, within a memory budget that all uploads share. An upload that gets no
//! share goes on piece by piece, and one that is slow gives its share back, so no sender can hold up another.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub(super) const MAX_WHOLE_FILE_BYTES: u64 = 256 << 10;
/// The allocator reuses blocks up to this size, but takes larger ones from the system.
const PART_BYTES: usize = 80 << 10;
/// The usual size of a body's pieces. A part ends while it still has room for one.
const PIECE_BYTES: usize = 16 << 10;
const BUDGET_BYTES: usize = 8 << 20;
static BUDGET: Semaphore = Semaphore::const_new(BUDGET_BYTES);

/// A file that is all in memory may need no write, which is worth a wait for a share.
const MAX_WAIT_FOR_SHARE: Duration = Duration::from_millis(500);
const MAX_WAIT_FOR_FILE: Duration = Duration::from_millis(250);
const MAX_WAIT_FOR_PART: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Block {
    pub(super) bytes: Bytes,
    /// The block's share of the budget.
    pub(super) share: Option<SemaphorePermit<'static>>,
}

/// Reads a file that is kept in the database, which is small enough to need no share.
pub(super) async fn read_small_file(data: &mut (impl Stream<Item = Bytes> + Unpin), size: u64) -> Block {
    let mut bytes = Vec::new();
    fill(&mut bytes, data, size as usize + 1).await;
    Block { bytes: bytes.into(), share: None }
}

/// Reads a file of up to `MAX_WHOLE_FILE_BYTES`, or as much of it as the budget and the sender's speed allow.
pub(super) async fn read_file(data: &mut (impl Stream<Item = Bytes> + Unpin), size: u64) -> Block {
    let size = size as usize;
    let Ok(Ok(share)) = timeout(MAX_WAIT_FOR_SHARE, BUDGET.acquire_many(size as u32)).await else {
        return Block::default();
    };
    let mut bytes = Vec::with_capacity(size);
    let _ = timeout(MAX_WAIT_FOR_FILE, fill(&mut bytes, data, size)).await;
    Block { bytes: bytes.into(), share: Some(share) }
}

/// Reads the next part of a file, or returns `None` at the end of the body.
pub(super) async fn read_part(data: &mut (impl Stream<Item = Bytes> + Unpin)) -> Option<Block> {
    let first = data.next().await?;
    let Ok(share) = BUDGET.try_acquire_many(PART_BYTES as u32) else {
        return Some(Block { bytes: first, share: None });
    };
    let mut bytes = Vec::with_capacity(PART_BYTES);
    bytes.extend_from_slice(&first);
    drop(first);
    let _ = timeout(MAX_WAIT_FOR_PART, fill(&mut bytes, data, PART_BYTES - PIECE_BYTES)).await;
    Some(Block { bytes: bytes.into(), share: Some(share) })
}

/// Reads until `bytes` has at least `wanted` bytes, or the body ends.
async fn fill(bytes: &mut Vec<u8>, data: &mut (impl Stream<Item = Bytes> + Unpin), wanted: usize) {
    while bytes.len() < wanted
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

    #[tokio::test]
    async fn neither_a_stalled_sender_nor_an_empty_budget_holds_up_an_upload() {
        assert_eq!(read_file(&mut stalling(3), 100).await.bytes.len(), 15);
        assert_eq!(read_part(&mut stalling(3)).await.unwrap().bytes.len(), 15);
        let _all = BUDGET.try_acquire_many(BUDGET_BYTES as u32).unwrap();
        assert_eq!(read_file(&mut stalling(3), 15).await.bytes.len(), 0);
        assert_eq!(read_part(&mut stalling(3)).await.unwrap().bytes.len(), 5);
    }
}
