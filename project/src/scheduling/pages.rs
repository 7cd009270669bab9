//! Reads parts of the queues for a round, ahead of its need, so that it waits for the database few times.

use crate::distinct;
use muster_db::{LockedPage, Result, Session};
use muster_scheduler::{QueueEntry, QueuePage, RequestContext, RoundContext, WorkingSet};

const MAX_PAGE_ENTRIES: usize = 1024;
const MAX_COMPETING_QUEUES: usize = 15;

/// Returns the page that a request needs, and the heads of the queues that compete with it. Together they hold enough
/// for the round's remaining requests, if those are like this one and two of them share each job. Each further page of
/// a queue is twice as long.
pub(super) fn plan_pages(
    context: &RequestContext<'_>,
    working_set: &WorkingSet,
    needed: QueuePage,
    requests_left: usize,
) -> Vec<QueuePage> {
    let jobs = needed.wanted.saturating_mul(requests_left + 1) / 2;
    let competing = context.competing_queues(working_set, jobs.saturating_sub(1).min(MAX_COMPETING_QUEUES));
    let each = (jobs / (competing.len() + 1) + 1).min(MAX_PAGE_ENTRIES);
    let wanted = (each << working_set.pages_read(needed.queue).min(10)).min(MAX_PAGE_ENTRIES);
    let heads = competing.into_iter().map(|queue| QueuePage { queue, after: 0, wanted: each });
    [QueuePage { wanted, ..needed }].into_iter().chain(heads).collect()
}

pub(super) async fn read_pages(
    session: &mut Session,
    round: RoundContext<'_>,
    working_set: &mut WorkingSet,
    pages: &[QueuePage],
) -> Result<()> {
    let (pages, jobs) = session.lock_pages(pages).await?;
    let separated = jobs.iter().filter(|_| round.separates_replicas());
    let earlier_hosts = distinct(separated.flat_map(|job| working_set.separation.unknown_hosts(job)));
    working_set.add_jobs(jobs);
    let queued = pages.iter().flat_map(|page| &page.entries).map(|entry| entry.job);
    let absent = distinct(queued.filter(|&job| !working_set.contains_job(job)));
    let (origins, purged) = tokio::try_join!(session.origins_of(&earlier_hosts), session.purged_among(&absent))?;
    working_set.separation.add_origins(origins);
    for LockedPage { page, entries, reaches_end } in pages {
        let (stale, entries): (Vec<QueueEntry>, _) = entries.into_iter().partition(|entry| purged.contains(&entry.job));
        working_set.add_page(page, &entries, reaches_end);
        stale.into_iter().for_each(|entry| working_set.mark_exhausted(entry));
    }
    Ok(())
}
