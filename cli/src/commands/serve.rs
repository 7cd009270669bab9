//! `muster serve`: runs the project's server and workers.

use super::parse_address;
use crate::context::{Context, stop_on_signal};
use crate::logging::start_logging;
use anyhow::{Result, bail};
use muster_db::WorkerKind;
use std::net::{Ipv4Addr, SocketAddr};

/// Run the project until SIGTERM or Ctrl-C
///
/// With --json, the log is written as JSON.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster serve\n  MUSTER_LOG=debug muster serve --listen 0.0.0.0:8080")]
pub(crate) struct Serve {
    /// The address to listen on [default: the master URL's port, on loopback if that URL is a loopback address,
    /// otherwise on every IPv4 address]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Workers not to run, so that you can run their one-pass commands instead: transition, validate, assimilate,
    /// delete-files, purge, update-stats, dump, handle-trickles, generate. Name run-daemons to leave the daemons of
    /// config.xml to another server
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without: Vec<WorkerKind>,
}

impl Serve {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        start_logging("info", context.output.json)?;
        let stop = stop_on_signal()?;
        let Some(project) = stop.run_until_cancelled(context.project_once_reachable()).await.transpose()? else {
            return Ok(());
        };
        project.check_config_files()?;
        let findings = project.diagnostics.iter().map(ToString::to_string);
        for warning in findings.chain(project.setup_warnings().await?) {
            tracing::warn!(%warning, "check the project's setup");
        }
        let url = project.config().master_url.clone();
        let default_address = SocketAddr::from((url.loopback().unwrap_or(Ipv4Addr::UNSPECIFIED), url.port()));
        let address = self.listen.unwrap_or(default_address);
        if url.loopback().is_some() && !address.ip().is_loopback() {
            tracing::warn!(%url, "other computers cannot use the master URL; set <master_url> in config.xml");
        }
        let site = &project.config().site;
        match (url.is_secure(), site.tls.is_some()) {
            (false, true) => {
                bail!("<tls_certificate> is set, but the master URL is {url}; make the URL start with https://")
            }
            (true, false) if self.listen.is_none() => bail!(
                "{url} needs HTTPS; set <tls_certificate> and <tls_key> in config.xml, or put a proxy in front and give \
                 the address that it forwards to with --listen"
            ),
            (true, false) if site.proxies.is_empty() => {
                tracing::warn!(
                    "visitors cannot be told apart for rate limits; give the proxy's address in <trusted_proxy>"
                )
            }
            _ => {}
        }
        let workers: Vec<_> = WorkerKind::ALL.into_iter().filter(|worker| !self.without.contains(worker)).collect();
        muster_server::serve(project.clone(), muster_server::listen(address)?, &workers, stop).await
    }
}
