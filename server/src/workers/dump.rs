//! Runs the statistics export as a worker.

use super::shift::Shift;
use crate::export;
use anyhow::Result;
use std::sync::Arc;

/// Runs the export on its own thread, because it spends the whole time compressing.
pub(super) async fn dump(shift: &Arc<Shift>) -> Result<()> {
    let shift = shift.clone();
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        let Shift { project, orders, observer, stop, .. } = &*shift;
        let counts = runtime.block_on(export::dump(project, &orders.dump, orders.dry_run, &**observer, stop))?;
        counts.into_iter().for_each(|(thing, count)| shift.count(thing, count as usize));
        Ok(())
    })
    .await?
}
