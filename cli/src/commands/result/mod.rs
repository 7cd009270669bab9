//! `muster result`: lists instances and explains their credit.

pub(super) mod credit;

use super::PAGE_SIZE;
use crate::context::Context;
use anyhow::Result;
use muster_db::{InstanceFilter, InstanceListing};
use muster_protocol::names::instance_name;
use muster_protocol::{BatchId, HostId};
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum ResultCommand {
    /// List instances with their hosts, states and credit
    #[command(after_help = "Example:\n  muster result list --batch 1")]
    List {
        /// List only this batch's instances
        #[arg(long, value_name = "ID")]
        batch: Option<BatchId>,
        /// List only this host's instances
        #[arg(long, value_name = "ID")]
        host: Option<HostId>,
    },
    /// Show step by step how an instance's credit was computed, and whether a cap was applied
    #[command(after_help = "Example:\n  muster result credit fold_1_7_0")]
    Credit {
        /// The instance's name or id, as `muster result list` shows it
        result: String,
    },
}

impl ResultCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (batch, host) = match self {
            ResultCommand::List { batch, host } => (batch, host),
            ResultCommand::Credit { result } => return credit::explain(context, &result).await,
        };
        let project = context.project().await?;
        if let Some(id) = batch {
            context.batch(id).await?;
        }
        let columns = &[
            "name",
            "batch",
            "task",
            "state",
            "host",
            "user",
            "version_num",
            "plan_class",
            "exit_status",
            "granted_credit",
            "cause",
        ];
        let mut listing = context.output.listing(columns);
        let mut after = None;
        loop {
            let page =
                project.database.read().await?.instances(InstanceFilter { batch, host }, after, PAGE_SIZE).await?;
            listing.page(page.iter().map(describe))?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.key);
        }
    }
}

fn describe(instance: &InstanceListing) -> Value {
    let [server_state, outcome, validate_state] = instance.state.boinc_codes();
    json!({
        "id": instance.id,
        "name": instance_name(&instance.job_name, instance.key.number),
        "workunit": instance.key.job,
        "workunit_name": instance.job_name,
        "batch": instance.batch,
        "task": instance.task,
        "host": instance.host,
        "user": instance.user,
        "plan_class": instance.plan_class,
        "resource": instance.resource,
        "version_num": instance.version.map(|number| number.0),
        "state": instance.state.name(),
        "cause": instance.is_differing.then_some("disagreement"),
        "server_state": server_state,
        "outcome": outcome,
        "validate_state": validate_state,
        "exit_status": instance.exit_status,
        "elapsed_time": instance.elapsed_seconds,
        "flops_estimate": instance.flops_estimate,
        "granted_credit": instance.credit,
    })
}
