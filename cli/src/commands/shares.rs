//! `muster shares`: lists the fair-share tree.

use crate::context::Context;
use anyhow::Result;
use muster_project::operations::ShareRow;
use serde_json::json;

pub(super) async fn run(context: &Context) -> Result<()> {
    let describe = |row: &ShareRow| {
        let mut object = json!(row);
        if !context.output.json {
            let name = row.submitter.clone().unwrap_or_else(|| format!("{}/", row.bank));
            object["name"] = format!("{}{name}", "  ".repeat(row.depth)).into();
            object["fair_share"] = row.fair_share.map(|factor| format!("{factor:.6}")).into();
        }
        object
    };
    let columns = &["name", "shares", "usage", "fair_share", "core_hours", "gpu_hours", "running_jobs", "limits"];
    context.output.listing(columns).page(context.client(None).await?.shares().await?.iter().map(describe))
}
