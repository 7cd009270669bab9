//! `muster host`: lists hosts and changes their settings.

use super::{PAGE_SIZE, parse_venue};
use crate::context::Context;
use crate::listing::{Listing, columns};
use crate::output::OrderedMap;
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use muster_db::KnownHost;
use muster_model::HostSettings;
use muster_project::Project;
use muster_project::operations::change_host;
use muster_protocol::{HostId, Time, UserId};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum HostCommand {
    /// List the computers that have joined
    #[command(after_help = "Example:\n  muster host list")]
    List,
    Set(Set),
}

/// Change a computer's settings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster host set 12 --banned")]
#[command(group = ArgGroup::new("change").required(true).multiple(true).args(["venue", "banned", "low_turnaround"]))]
pub(crate) struct Set {
    /// The host's id, as `muster host list` shows it
    id: HostId,
    /// The <venue> of its owner's preferences that the host uses; '' to use its owner's venue
    #[arg(long, value_name = "NAME", value_parser = parse_venue)]
    venue: Option<String>,
    /// Send no tasks to the host
    #[arg(long, value_name = "BOOL")]
    banned: Option<bool>,
    /// Mark the host as one that returns tasks quickly, so that it gets the urgent ones under <batch_accel>
    #[arg(long, value_name = "BOOL")]
    low_turnaround: Option<bool>,
}

impl HostCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let HostCommand::Set(set) = self else { return list(context, project).await };
        let change = |settings: &mut HostSettings| {
            settings.venue = set.venue.or(settings.venue.take()).filter(|venue| !venue.is_empty());
            settings.banned = set.banned.unwrap_or(settings.banned);
            settings.low_turnaround = set.low_turnaround.unwrap_or(settings.low_turnaround);
        };
        change_host(project, set.id, change).await?;
        context.output.result(HostRow::new(&find(project, set.id).await?), format_args!("Changed host {}.", set.id))
    }
}

pub(super) async fn find(project: &Project, id: HostId) -> Result<KnownHost> {
    let known = project.database.read().await?.known_host(id).await?;
    known.with_context(|| format!("there is no host {id}; see `muster host list`"))
}

async fn list(context: &Context, project: &Project) -> Result<()> {
    let mut listing = Listing::new(context.output);
    let mut after = HostId(0);
    let since_ever = Time(0);
    loop {
        let hosts = project.database.read().await?.known_hosts(after, since_ever, PAGE_SIZE).await?;
        listing.page(hosts.iter().map(HostRow::new))?;
        let Some(last) = hosts.last() else { return Ok(()) };
        after = last.host.id;
    }
}

#[derive(Serialize)]
struct HostRow<'a> {
    id: HostId,
    user: UserId,
    name: &'a str,
    platform: Option<&'a String>,
    os_name: &'a str,
    cpu_model: &'a str,
    cores: u32,
    flops: f64,
    memory_bytes: u64,
    coprocessors: OrderedMap<&'a str, u32>,
    venue: Option<&'a str>,
    banned: bool,
    low_turnaround: bool,
    total_credit: f64,
    expavg_credit: f64,
    create_time: i64,
    rpc_time: i64,
}
columns!(HostRow<'_>: id, user, name, platform, cores, coprocessors, banned, total_credit);

impl HostRow<'_> {
    fn new(KnownHost { host, profile, .. }: &KnownHost) -> HostRow<'_> {
        let coprocessors =
            profile.coprocessors.iter().map(|coprocessor| (coprocessor.resource.name(), coprocessor.count));
        HostRow {
            id: host.id,
            user: host.user,
            name: &profile.name,
            platform: profile.platforms.first(),
            os_name: &profile.os_name,
            cpu_model: &profile.cpu_model,
            cores: profile.cores,
            flops: profile.flops,
            memory_bytes: profile.memory,
            coprocessors: OrderedMap(coprocessors.collect()),
            venue: host.settings.venue.as_deref(),
            banned: host.settings.banned,
            low_turnaround: host.settings.low_turnaround,
            total_credit: host.credit.total,
            expavg_credit: host.credit.recent_at(muster_project::now()),
            create_time: host.created_at.unix_seconds(),
            rpc_time: host.contacted_at.unix_seconds(),
        }
    }
}
