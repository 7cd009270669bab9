//! Runs the statistics export as a worker.

use super::context::WorkerContext;
use muster_project::error::Result;
use muster_project::export;
use std::sync::Arc;

/// Runs the export on its own thread, because it spends the whole time compressing.
pub(super) async fn dump(worker: &Arc<WorkerContext>) -> Result<()> {
    let worker = worker.clone();
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        let WorkerContext { project, options, observer, stop, .. } = &*worker;
        let counts = runtime.block_on(export::dump(project, &options.dump, options.dry_run, &**observer, stop))?;
        counts.into_iter().for_each(|(kind, count)| worker.count(kind, count as usize));
        Ok(())
    })
    .await?
}
