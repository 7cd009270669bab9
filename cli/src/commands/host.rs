//! `muster host`.

use super::PAGE;
use crate::context::Context;
use anyhow::Result;
use muster_protocol::HostId;
use muster_scheduler::Host;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum HostCommand {
    /// List the computers that have joined
    #[command(after_help = "Example:\n  muster host list")]
    List,
}

impl HostCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut listing = context.output.listing(&["id", "user", "name", "platform", "cores", "total_credit"]);
        let mut after = HostId(0);
        loop {
            let hosts = context.project().await?.database.read().await?.hosts(after, PAGE).await?;
            listing.page(hosts.iter().map(describe))?;
            let Some(last) = hosts.last() else { return Ok(()) };
            after = last.id;
        }
    }
}

fn describe(host: &Host) -> Value {
    let profile = &host.profile;
    json!({
        "id": host.id,
        "user": host.user,
        "name": profile.name,
        "platform": profile.platforms.first(),
        "os_name": profile.os_name,
        "cpu_model": profile.cpu_model,
        "cores": profile.cores,
        "flops": profile.flops,
        "memory_bytes": profile.memory,
        "total_credit": host.credit.total,
        "expavg_credit": host.credit.recent_at(muster_server::now()),
        "create_time": host.created_at.unix_seconds(),
        "rpc_time": host.contacted_at.unix_seconds(),
    })
}
