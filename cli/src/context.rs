//! What every command shares: the project, the output and signal handling.

use crate::output::{self, Output};
use crate::project_client::ProjectClient;
use crate::remote::Remote;
use anyhow::{Result, ensure};
use muster_db::{Batch, Submitter};
use muster_project::Project;
use muster_project::error::ProjectError;
use muster_project::folder::Keys;
use muster_project::operations::{find_batch, find_submitter};
use muster_protocol::{BatchId, MasterUrl};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub(crate) struct Context {
    pub(crate) output: Output,
    folder: PathBuf,
    server: Option<MasterUrl>,
    project: OnceCell<Arc<Project>>,
}

impl Context {
    pub(crate) fn new(folder: PathBuf, json: bool, server: Option<MasterUrl>) -> Context {
        Context { output: Output { json }, folder, server, project: OnceCell::new() }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.server.is_some()
    }

    /// Whether a project on this machine is named, or the current folder is one.
    pub(crate) fn has_local_project(&self) -> bool {
        self.server.is_none() && (self.folder != Path::new(".") || is_in_project())
    }

    pub(crate) async fn project(&self) -> Result<&Arc<Project>, ProjectError> {
        self.get_or_open(Project::open(&self.folder, |notice| output::note(format_args!("note: {notice}")))).await
    }

    pub(crate) async fn project_once_reachable(&self) -> Result<&Arc<Project>, ProjectError> {
        self.get_or_open(Project::open_when_available(&self.folder)).await
    }

    async fn get_or_open(
        &self,
        opening: impl Future<Output = Result<Arc<Project>, ProjectError>>,
    ) -> Result<&Arc<Project>, ProjectError> {
        muster_project::ensure!(
            self.server.is_none(),
            Invalid,
            "only submit, batch, shares, app list and explain --batch work with --server or MUSTER_SERVER; for a project on this machine, name its folder with -C DIR"
        );
        self.project.get_or_try_init(|| opening).await
    }

    /// Returns the submitter with operator rights, which anyone who can open the project's folder has.
    pub(crate) async fn operator(&self, submitter: Option<&str>) -> Result<Submitter> {
        Ok(Submitter { operator: true, ..find_submitter(self.project().await?, submitter).await? })
    }

    pub(crate) async fn batch(&self, id: BatchId) -> Result<Batch> {
        Ok(find_batch(self.project().await?, &self.operator(None).await?, id).await?)
    }

    pub(crate) async fn client(&self, submitter: Option<&str>) -> Result<ProjectClient> {
        if let Some(url) = &self.server {
            ensure!(submitter.is_none(), "with --server, the token says who submits; leave out --as");
            return Ok(ProjectClient::Remote(Remote::new(url)?));
        }
        ensure!(
            self.has_local_project(),
            "this folder is not a muster project; name one with -C DIR, or a remote one with --server URL and MUSTER_TOKEN"
        );
        Ok(ProjectClient::Local(self.project().await?.clone(), self.operator(submitter).await?))
    }

    /// The start of a command line that the user can paste to work on this project.
    pub(crate) fn command_prefix(&self) -> String {
        self.server.as_ref().map_or_else(|| command_prefix_for(&self.folder), |url| format!("muster --server {url}"))
    }

    pub(crate) async fn close(&self) {
        if let Some(project) = self.project.get() {
            project.database.close().await;
        }
    }
}

/// Whether the current folder is a project's, even a damaged one. A scientist's program may have a `config.xml` too.
fn is_in_project() -> bool {
    let config = Path::new(muster_config::CONFIG_FILE);
    let has_keys = config.exists() && Keys::folder(Path::new(".")).is_dir();
    has_keys || std::fs::read_to_string(config).is_ok_and(|text| text.contains("<boinc>"))
}

pub(crate) fn command_prefix_for(folder: &Path) -> String {
    let is_redirected = ["MUSTER_PROJECT", "MUSTER_SERVER"].iter().any(|name| std::env::var_os(name).is_some());
    match folder == Path::new(".") && !is_redirected {
        true => "muster".into(),
        false => format!("muster -C {}", output::shell_word(&folder.to_string_lossy())),
    }
}

/// Returns a token that SIGTERM or Ctrl-C cancels instead of ending the process. A second signal ends the process.
pub(crate) fn stop_on_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        next().await;
        stop.cancel();
        next().await;
        std::process::exit(1);
    });
    Ok(token)
}
