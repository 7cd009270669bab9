//! `muster team`: lists teams.

use super::PAGE_SIZE;
use super::app::report::{CreditByApp, credit_of};
use crate::context::Context;
use crate::listing::{Listing, columns};
use anyhow::Result;
use muster_db::CreditHolder;
use muster_protocol::{TeamId, UserId};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum TeamCommand {
    /// List the teams with their credit; use `user set --team` to join or create one
    #[command(after_help = "Example:\n  muster team list")]
    List,
}

#[derive(Serialize)]
struct TeamRow<'a> {
    id: TeamId,
    name: &'a str,
    founder: UserId,
    members: u64,
    total_credit: f64,
    expavg_credit: f64,
    credit_by_app: CreditByApp,
    create_time: i64,
}
columns!(TeamRow<'_>: id, name, members, total_credit, expavg_credit);

impl TeamCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut listing = Listing::new(context.output);
        let project = context.project().await?;
        let any_name = "";
        let mut after = TeamId(0);
        loop {
            let teams = project.database.read().await?.teams(any_name, after, PAGE_SIZE).await?;
            let ids: Vec<_> = teams.iter().map(|entry| entry.team.id.0).collect();
            let by_app = credit_of(project, CreditHolder::Team, &ids).await?;
            listing.page(teams.iter().zip(by_app).map(|(entry, credit_by_app)| TeamRow {
                id: entry.team.id,
                name: &entry.team.name,
                founder: entry.founder,
                members: entry.members,
                total_credit: entry.credit.total,
                expavg_credit: entry.credit.recent_at(muster_project::now()),
                credit_by_app,
                create_time: entry.created_at.unix_seconds(),
            }))?;
            let Some(last) = teams.last() else { return Ok(()) };
            after = last.team.id;
        }
    }
}
