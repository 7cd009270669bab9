//! `muster shares`: lists the fair-share tree, whose leaves are submitters and whose groups are called banks.

use crate::context::Context;
use crate::listing::{Listing, columns};
use anyhow::Result;
use muster_project::operations::ShareRow;
use serde::Serialize;

/// A row of the tree. The table indents its name by its depth, and shows its fair share with six decimals.
#[derive(Serialize)]
struct TreeRow<'a> {
    #[serde(flatten)]
    share: &'a ShareRow,
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    fair_share: Option<String>,
}
columns!(TreeRow<'_>: name, share.shares, share.usage, fair_share, share.core_hours, share.gpu_hours,
    share.running_jobs, share.limits);

pub(super) async fn run(context: &Context) -> Result<()> {
    let shares = context.client(None).await?.shares().await?;
    Listing::new(context.output).page(shares.iter().map(|share| {
        let name = share.submitter.clone().unwrap_or_else(|| format!("{}/", share.bank));
        let fair_share = share.fair_share.map(|factor| format!("{factor:.6}"));
        TreeRow { share, name: "  ".repeat(share.depth) + &name, fair_share }
    }))
}
