//! Lists the daemons and periodic tasks of `config.xml` that muster runs, and the machine that each belongs to.

use crate::Project;
use crate::error::Result;
use muster_config::{CONFIG_FILE, Config, Daemon, DaemonAction};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The lease key for daemons that name no host.
pub const ANY_HOST: &str = "";

/// This machine's name, normalised like a daemon's `<host>`.
pub static MACHINE_NAME: LazyLock<String> =
    LazyLock::new(|| Daemon::short_host_name(&rustix::system::uname().nodename().to_string_lossy()));

/// The daemons to run, keyed by an id that survives restarts and unrelated edits to `config.xml`.
pub type DaemonTable = BTreeMap<i64, Daemon>;

pub fn configured_daemons(config: &Config) -> DaemonTable {
    let mut configured = DaemonTable::new();
    for daemon in config.daemons.iter().filter(|daemon| daemon.action() == DaemonAction::Run) {
        let digest = Sha256::digest(format!("{} {} {}", daemon.period.is_some(), host_of(daemon), daemon.command));
        let mut id = digest[..6].iter().fold(0, |id, &byte| id << 8 | i64::from(byte));
        // The same command may be listed twice, to be run twice.
        while configured.contains_key(&id) {
            id += 1;
        }
        configured.insert(id, Daemon { line: 0, ..daemon.clone() });
    }
    configured
}

pub fn host_of(daemon: &Daemon) -> &str {
    daemon.host.as_deref().unwrap_or(ANY_HOST)
}

pub fn is_for_this_machine(daemon: &Daemon) -> bool {
    daemon.host.as_ref().is_none_or(|host| *host == *MACHINE_NAME)
}

/// Returns a warning for each daemon whose `<host>` is another machine on which no server is running.
pub async fn unserved_host_warnings(project: &Project) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for daemon in configured_daemons(&project.config()).values() {
        let Some(host) = daemon.host.as_ref().filter(|host| **host != *MACHINE_NAME) else { continue };
        if project.database.read().await?.daemons_leased_until(host).await?.is_none_or(|end| end <= crate::now()) {
            let name = daemon.invocation().name;
            let fix = format!("start one there, or remove its <host> from {CONFIG_FILE}");
            warnings.push(format!("{name} is not run, since no server runs on its host {host}; {fix}"));
        }
    }
    Ok(warnings)
}
