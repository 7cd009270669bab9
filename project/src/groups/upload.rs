//! Splits a group's upload into its members' outputs and results. The upload comes from a host, and is not trusted.

use crate::Project;
use crate::error::Result;
use crate::files::Hasher;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_protocol::InstanceKey;
use muster_protocol::files::OutputSpec;
use muster_protocol::group::{Ending, GroupToken, RESULTS_POSITION, TaskResult};
use muster_protocol::text::replace_nul;
use std::collections::HashSet;
use std::ops::Range;
use tokio::sync::Semaphore;

/// Each split holds its upload in memory.
static SPLIT_PERMITS: Semaphore = Semaphore::const_new(4);
const CONCURRENT_WRITES: usize = 8;
/// A round reads all of a group's stderr at once. The members beyond this amount count as not run.
const MAX_STDERR_BYTES: usize = 8 << 20;

/// One member's part of the upload, with the position and the bytes of each of its outputs.
#[derive(Debug)]
struct Piece {
    result: TaskResult,
    outputs: Vec<(u32, Range<usize>)>,
}

/// Splits the group's upload, if it is complete and has not been split. One transaction records everything, so an
/// interrupted split can be repeated.
pub async fn split_results(project: &Project, token: GroupToken) -> Result<()> {
    let _permit = SPLIT_PERMITS.acquire().await?;
    let mut session = project.database.snapshot().await?;
    let members = session.group_members(&[token]).await?.remove(&token).unwrap_or_default();
    let Some((leader, last)) = members.first().zip(members.last()) else { return Ok(()) };
    let upload_key = (leader.key, RESULTS_POSITION);
    let upload = session.outputs_of(&[leader.key.job]).await?.remove(&upload_key);
    let Some(upload) = upload.filter(|upload| upload.sha256.is_some() && !upload.deleted) else { return Ok(()) };
    let Some(job) = session.lock_jobs(&[leader.key.job]).await?.pop() else { return Ok(()) };
    drop(session);
    // The group may have been sent before the batch's limits were lowered.
    let mut specs = job.layout.outputs.clone();
    for (position, spec) in specs.iter_mut().enumerate() {
        spec.max_size = job.attributes.output_limits(position, spec.max_size).fold(0, u64::max);
    }

    project.files.reserve.check_output(upload.size())?;
    let mut bytes = Vec::with_capacity(upload.size() as usize);
    project.files.copy_output(&upload, &mut bytes).await?;
    let pieces = read_pieces(&bytes, &specs, last.place as usize + 1);
    let ran =
        Vec::from_iter(members.iter().filter_map(|member| Some((member.key, pieces.get(member.place as usize)?))));
    let mut contents = Vec::new();
    for (key, piece) in &ran {
        contents.extend(piece.outputs.iter().map(|(position, range)| ((*key, *position), range.clone())));
    }
    let writes = stream::iter(contents).map(|(key, range)| store_output(project, key, &bytes[range]));
    let outputs: Vec<_> = writes.buffer_unordered(CONCURRENT_WRITES).try_collect().await?;

    let results = Vec::from_iter(ran.iter().map(|(key, piece)| (*key, &piece.result)));
    let unused = record(project, token, (upload_key, upload), results, &outputs).await?;
    project.files.discard_chunks(&unused).await;
    Ok(())
}

/// Reads the results of up to `members` members. It stops at the first that is damaged or breaks an output's limit.
fn read_pieces(upload: &[u8], outputs: &[OutputSpec], members: usize) -> Vec<Piece> {
    let mut rest = upload;
    let mut stderr_bytes = 0;
    let next = || {
        let mut result = TaskResult::read(&mut rest, outputs.len()).ok()??;
        let mut stderr = replace_nul(&result.stderr);
        result.stderr =
            stderr.split_off(stderr.ceil_char_boundary(stderr.len().saturating_sub(TaskResult::MAX_STDERR_BYTES)));
        stderr_bytes += result.stderr.len();
        let sizes = if let Ending::Succeeded(sizes) = &result.ending { &sizes[..] } else { &[] };
        let mut ranges = Vec::new();
        for ((size, output), position) in sizes.iter().zip(outputs).zip(0..) {
            let Some(size) = *size else { continue };
            let length = usize::try_from(size).ok().filter(|_| size <= output.max_size)?;
            let start = upload.len() - rest.len();
            rest = rest.get(length..)?;
            ranges.push((position, start..start + length));
        }
        (stderr_bytes <= MAX_STDERR_BYTES).then_some(Piece { result, outputs: ranges })
    };
    std::iter::from_fn(next).take(members).collect()
}

async fn store_output(project: &Project, key: OutputKey, bytes: &[u8]) -> Result<(OutputKey, StoredOutput)> {
    let mut hasher = Hasher::default();
    hasher.update(bytes);
    let whole = hasher.into_download("");
    let chunks = match whole.size {
        0 => Vec::new(),
        size if size <= project.config().capacity.max_inline_output => vec![Chunk::inline(bytes.to_vec().into())],
        _ => vec![project.files.add_chunk(key, bytes.to_vec().into()).await?],
    };
    Ok((key, StoredOutput { md5: whole.md5, sha256: Some(whole.sha256), chunks, deleted: false }))
}

/// Records the outputs and results of the members that still await them, unless another split came first. Returns the
/// chunks that no row refers to afterwards.
async fn record(
    project: &Project,
    token: GroupToken,
    (upload_key, upload): (OutputKey, StoredOutput),
    mut results: Vec<(InstanceKey, &TaskResult)>,
    outputs: &[(OutputKey, StoredOutput)],
) -> Result<Vec<Chunk>> {
    let (leader, _) = upload_key;
    let mut session = project.database.write().await?;
    let jobs = crate::distinct(results.iter().map(|(key, _)| key.job).chain([leader.job]));
    let locks = session.lock_outputs_of(&jobs).await?;
    if session.outputs_of(&[leader.job]).await?.get(&upload_key) != Some(&upload) {
        return Ok(outputs.iter().flat_map(|(_, output)| output.chunks.clone()).collect());
    }
    let awaited: HashSet<_> = session.group_members(&[token]).await?.into_values().flatten().map(|it| it.key).collect();
    results.retain(|(key, _)| awaited.contains(key));

    let mut unused = upload.chunks.clone();
    let upload = upload.into_deleted();
    let mut rows = vec![(upload_key, &upload)];
    for (key @ (instance, position), output) in outputs {
        match locks.get(&instance.job).filter(|_| awaited.contains(instance)) {
            Some(lock) => {
                session.count_output(lock.batch, *position, None, output);
                rows.push((*key, output));
            }
            None => unused.extend_from_slice(&output.chunks),
        }
    }
    session.store_outputs(&rows).await?;
    session.store_group_results(&results).await?;
    session.commit().await?;
    Ok(unused)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the outputs of each member that is read from an upload. Each of three members has two outputs of 4 bytes.
    fn check(upload: &str) -> Vec<String> {
        let outputs = vec![OutputSpec { max_size: 4, ..OutputSpec::default() }; 2];
        let text = |piece: Piece| {
            piece.outputs.into_iter().map(|(position, range)| format!("{position}:{} ", &upload[range])).collect()
        };
        read_pieces(upload.as_bytes(), &outputs, 3).into_iter().map(text).collect()
    }

    #[test]
    fn members_are_read_up_to_the_first_that_cannot_be_believed() {
        let good = "1 1 1 2 succeeded 2 4\n!\nabcdef";
        assert_eq!(check(&format!("{good}1 1 1 0 exited 3\n1 1 1 0 succeeded - 1\nz")), ["0:ab 1:cdef ", "", "1:z "]);
        assert_eq!(check(&good.repeat(9)).len(), 3);
        for bad in [
            "1 1 1 0 succeeded 5 -\nabcde",
            "1 1 1 0 succeeded 4 4\nabcd",
            "1 1 1 0 succeeded 18446744073709551615 -\n",
            "junk",
        ] {
            assert_eq!(check(&format!("{good}{bad}")), ["0:ab 1:cdef "], "{bad}");
        }
    }

    #[test]
    fn stderr_is_bounded_and_can_be_stored() {
        let size = TaskResult::MAX_STDERR_BYTES;
        let upload = format!("1 1 1 {size} exited 1\n{}", "\0".repeat(size)).repeat(200);
        let pieces = read_pieces(upload.as_bytes(), &[], 200);
        assert_eq!(pieces.len(), MAX_STDERR_BYTES / size);
        assert!(pieces[0].result.stderr.len() <= size && !pieces[0].result.stderr.contains('\0'));
    }
}
