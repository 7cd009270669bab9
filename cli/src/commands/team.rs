//! `muster team`: lists teams.

use super::{PAGE_SIZE, app};
use crate::context::Context;
use anyhow::Result;
use muster_db::{CreditHolder, TeamListing};
use muster_protocol::TeamId;
use serde_json::json;

#[derive(clap::Subcommand)]
pub(crate) enum TeamCommand {
    /// List the teams with their credit; use `user set --team` to join or create one
    #[command(after_help = "Example:\n  muster team list")]
    List,
}

impl TeamCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut listing = context.output.listing(&["id", "name", "members", "total_credit", "expavg_credit"]);
        let project = context.project().await?;
        let mut after = TeamId(0);
        loop {
            let teams = project.database.read().await?.teams("", after, PAGE_SIZE).await?;
            let by_app =
                app::credit_of(project, CreditHolder::Team, teams.iter().map(|listing| listing.team.id.0).collect())
                    .await?;
            listing.page(teams.iter().zip(by_app).map(
                |(TeamListing { team, founder, created_at, credit, members, .. }, by_app)| {
                    json!({
                        "id": team.id,
                        "name": team.name,
                        "founder": founder,
                        "members": members,
                        "total_credit": credit.total,
                        "expavg_credit": credit.recent_at(muster_project::now()),
                        "credit_by_app": by_app,
                        "create_time": created_at.unix_seconds(),
                    })
                },
            ))?;
            let Some(last) = teams.last() else { return Ok(()) };
            after = last.team.id;
        }
    }
}
