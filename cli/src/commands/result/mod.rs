//! `muster result`: lists instances and explains their credit.

pub(super) mod credit;

use super::PAGE_SIZE;
use crate::context::Context;
use crate::listing::{Listing, columns};
use anyhow::Result;
use muster_db::InstanceListing;
use muster_protocol::names::instance_name;
use muster_protocol::{BatchId, HostId, JobId, Resource, UserId, VersionNumber};
use serde::Serialize;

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
        let mut listing = Listing::new(context.output);
        if let Some(host) = host {
            let keys = project.database.read().await?.instances_of_host(host).await?;
            for keys in keys.chunks(PAGE_SIZE) {
                let mut page = project.database.read().await?.instance_listings(keys).await?;
                page.retain(|instance| batch.is_none_or(|batch| instance.batch == batch));
                listing.page(page.iter().map(InstanceRow::new))?;
            }
            // An empty page prints the headings if no page has.
            return listing.page(std::iter::empty::<InstanceRow>());
        }
        let mut last = None;
        loop {
            let mut page = project.database.read().await?.instances(batch, last.as_ref(), PAGE_SIZE).await?;
            listing.page(page.iter().map(InstanceRow::new))?;
            last = page.pop();
            if last.is_none() {
                return Ok(());
            }
        }
    }
}

#[derive(Serialize)]
struct InstanceRow<'a> {
    id: i64,
    name: String,
    workunit: JobId,
    workunit_name: &'a str,
    batch: BatchId,
    task: u64,
    host: Option<HostId>,
    user: Option<UserId>,
    plan_class: &'a str,
    resource: Option<&'a Resource>,
    version_num: Option<VersionNumber>,
    state: &'static str,
    cause: Option<&'static str>,
    server_state: u8,
    outcome: u8,
    validate_state: u8,
    exit_status: Option<i32>,
    elapsed_time: Option<f64>,
    flops_estimate: f64,
    granted_credit: f64,
}
columns!(InstanceRow<'_>: name, batch, task, state, host, user, version_num, plan_class, exit_status, granted_credit,
    cause);

impl InstanceRow<'_> {
    fn new(instance: &InstanceListing) -> InstanceRow<'_> {
        let [server_state, outcome, validate_state] = instance.state.boinc_codes();
        InstanceRow {
            id: instance.id,
            name: instance_name(&instance.job_name, instance.key.number),
            workunit: instance.key.job,
            workunit_name: &instance.job_name,
            batch: instance.batch,
            task: instance.task,
            host: instance.host,
            user: instance.user,
            plan_class: &instance.plan_class,
            resource: instance.resource.as_ref(),
            version_num: instance.version,
            state: instance.state.name(),
            cause: instance.is_differing.then_some("disagreement"),
            server_state,
            outcome,
            validate_state,
            exit_status: instance.exit_status,
            elapsed_time: instance.elapsed_seconds,
            flops_estimate: instance.flops_estimate,
            granted_credit: instance.credit,
        }
    }
}
