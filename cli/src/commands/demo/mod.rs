//! `muster demo`: runs a complete project with built-in volunteers.

mod volunteer;
mod work;

use super::parse_address;
use crate::context::{Context, command_prefix_for, stop_on_signal};
use crate::logging::start_logging;
use crate::output::credit;
use crate::progress;
use anyhow::{Context as _, Result, ensure};
use futures::future::try_join_all;
use indicatif::HumanCount;
use muster_config::StarterConfig;
use muster_db::WorkerKind;
use muster_project::Project;
use muster_project::accounts::{AccountKeys, SignUp};
use muster_protocol::{BatchId, UserId};
use muster_validator::InstanceState;
use serde::Serialize;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use volunteer::{DISHONEST_VOLUNTEER, Volunteer};

const HONEST_VOLUNTEERS: [&str; 3] = ["ada", "emmy", "srinivasa"];
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Watch a project count primes, with built-in volunteers
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster demo\n  muster demo primes-project --exit-when-done")]
pub(crate) struct Demo {
    /// The folder to keep the project in [default: a temporary one]
    dir: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:8080, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Exit once the answer is known, instead of continuing to serve for a stock client
    #[arg(long)]
    exit_when_done: bool,
}

impl Demo {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        start_logging("warn", context.output.json)?;
        let stop = stop_on_signal()?;
        let local = |port| muster_server::listen((Ipv4Addr::LOCALHOST, port).into());
        let listener = self.listen.map_or_else(|| local(8080).or_else(|_| local(0)), muster_server::listen)?;
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let temporary = self.dir.is_none().then(|| tempfile::tempdir_in(std::env::temp_dir())).transpose()?;
        let folder =
            self.dir.clone().or(temporary.as_ref().map(|temp_dir| temp_dir.path().join("primes"))).unwrap_or_default();
        let starter = StarterConfig {
            master_url: format!("http://{address}/").parse()?,
            name: "muster demo".into(),
            database_url: None,
            storage_url: None,
            trusted: false,
        };
        let project = Project::init(&folder, &starter).await?;
        let serving = muster_server::serve(project.clone(), listener, &WorkerKind::ALL, stop.clone());
        let scenario = async {
            let outcome = stop.run_until_cancelled(self.run_scenario(context, &project, &folder)).await;
            if self.exit_when_done || !matches!(outcome, Some(Ok(()))) {
                stop.cancel();
            }
            outcome.context("interrupted")?
        };
        let (serve_result, scenario_result) = tokio::join!(serving, scenario);
        project.database.close().await;
        serve_result.and(scenario_result)
    }

    async fn run_scenario(&self, context: &Context, project: &Arc<Project>, folder: &Path) -> Result<()> {
        let url = project.config().master_url.clone();
        work::add_app(project).await?;
        let batch = work::submit(project, work::BLOCKS).await?;
        context.output.advise(format_args!(
            "Serving a project at {url}\nCounting the primes below {} in {} tasks, each done by two of four volunteers.",
            HumanCount(work::LIMIT),
            work::BLOCKS
        ));
        let mut volunteers = vec![Volunteer::sign_up(&url, DISHONEST_VOLUNTEER).await?];
        for name in HONEST_VOLUNTEERS {
            volunteers.push(Volunteer::sign_up(&url, name).await?);
        }
        let users = project.database.read().await?.users(UserId(0), volunteers.len()).await?;
        for listing in users {
            // The demo's volunteers agree to being on its leaderboards.
            let agreed =
                project.change_account(listing.user.id, |account| account.user.settings.export_consent = Some(true));
            agreed.await.map_err(|error| anyhow::anyhow!("{error}"))?;
        }
        // The dishonest volunteer makes the first request, so that it is sure to get work.
        volunteers[0].contact_scheduler().await?;
        let done = CancellationToken::new();
        let working = try_join_all(volunteers.iter_mut().map(|volunteer| volunteer.work_until(&done)));
        tokio::try_join!(working, wait_for_batch(project, batch, &done))?;

        let answer = work::sum_outputs(project, batch).await?;
        let published = work::PUBLISHED_COUNT;
        ensure!(answer == published, "the count is {answer}, but the correct count is {published}");
        let scores = volunteer_scores(project).await?;
        // A single stock client could not reach the quorum, so a built-in volunteer first returns one instance of each
        // job.
        work::submit(project, work::BLOCKS_FOR_STOCK_CLIENTS).await?;
        volunteers[1].work_through_queue().await?;

        let table: String = scores
            .iter()
            .map(|score| {
                format!("\n  {:10} {:5} {:8} {:>8}", score.name, score.valid, score.outvoted, credit(score.credit))
            })
            .collect();
        let text = format!(
            "\nThere are {} primes below {}, which is the published count.\n\n  volunteer  valid outvoted   credit{table}\n",
            HumanCount(answer),
            HumanCount(work::LIMIT)
        );
        let report = DemoReport { url: url.as_str(), limit: work::LIMIT, primes: answer, volunteers: scores };
        context.output.result(report, text)?;
        self.print_next_steps(context, project, folder).await
    }

    async fn print_next_steps(&self, context: &Context, project: &Project, folder: &Path) -> Result<()> {
        let guest = SignUp { email: "you@example.org".into(), name: "you".into(), admin: true, ..SignUp::default() };
        let AccountKeys { user, key, .. } =
            project.add_account(&guest).await.map_err(|error| anyhow::anyhow!("{error}"))?;
        let muster = command_prefix_for(folder);
        let (first, last) = match (self.exit_when_done, &self.dir) {
            (false, _) => (String::new(), format!("\nFollow it with `{muster} status`. Ctrl-C stops the project.")),
            (true, Some(_)) => (format!("run `{muster} serve`, then "), String::new()),
            (true, None) => {
                let text = "To see the dashboard, or attach a stock BOINC client with `boinccmd --project_attach URL KEY`, \
                            run the demo without --exit-when-done.";
                return context.output.add(text);
            }
        };
        context.output.add(format_args!(
            "{} more tasks wait for a stock BOINC client. To attach one, {first}add {url} in BOINC Manager, or run:\n  \
             boinccmd --project_attach {url} {key}{last}",
            work::BLOCKS_FOR_STOCK_CLIENTS,
            url = project.config().master_url
        ))?;
        context.output.add(format_args!(
            "\nThe dashboard is at {}. To log in, choose a password here:\n  {}",
            project.config().master_url.join("admin"),
            project.create_reset_link(user).await?
        ))
    }
}

async fn wait_for_batch(project: &Project, batch: BatchId, done: &CancellationToken) -> Result<()> {
    let bar = progress::bar("Validated", work::BLOCKS);
    loop {
        let batch = project.database.read().await?.batch(batch).await?.context("the demo's batch is gone")?;
        bar.set_position(batch.validated);
        if batch.assimilated == batch.jobs {
            done.cancel();
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

#[derive(Serialize)]
struct DemoReport<'a> {
    url: &'a str,
    limit: u64,
    primes: u64,
    volunteers: Vec<VolunteerScore>,
}

/// One volunteer's row in the demo's final table.
#[derive(Serialize)]
struct VolunteerScore {
    name: String,
    valid: usize,
    #[serde(rename = "invalid")]
    outvoted: usize,
    credit: f64,
}

async fn volunteer_scores(project: &Project) -> Result<Vec<VolunteerScore>> {
    const ALL: usize = 10_000;
    let mut session = project.database.snapshot().await?;
    let instances = session.instances(None, None, ALL).await?;
    let count = |user, state| {
        instances.iter().filter(|instance| instance.user == Some(user) && instance.state == state).count()
    };
    let score = |muster_db::UserListing { user, .. }| VolunteerScore {
        valid: count(user.id, InstanceState::Valid),
        outvoted: count(user.id, InstanceState::Invalid),
        credit: user.credit.total,
        name: user.name,
    };
    let mut scores: Vec<_> = session.users(UserId(0), ALL).await?.into_iter().map(score).collect();
    scores.sort_by(|a, b| b.credit.total_cmp(&a.credit));
    Ok(scores)
}
