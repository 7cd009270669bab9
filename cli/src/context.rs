//! What every command has at hand: its project, its output, logs and signals.

use crate::output::{self, Output};
use anyhow::Result;
use muster_server::Project;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

pub(crate) struct Context {
    pub(crate) output: Output,
    folder: PathBuf,
    project: OnceCell<Arc<Project>>,
}

impl Context {
    pub(crate) fn new(folder: PathBuf, json: bool) -> Context {
        Context { output: Output { json }, folder, project: OnceCell::new() }
    }

    pub(crate) async fn project(&self) -> Result<&Arc<Project>> {
        self.project.get_or_try_init(|| Project::open(&self.folder)).await
    }

    /// The start of a command line that the user can paste to work on this project.
    pub(crate) fn muster(&self) -> String {
        muster_in(&self.folder)
    }

    pub(crate) async fn close(&self) {
        if let Some(project) = self.project.get() {
            project.database.close().await;
        }
    }
}

pub(crate) fn muster_in(folder: &Path) -> String {
    match folder == Path::new(".") {
        true => "muster".into(),
        false => format!("muster -C {}", output::shell_word(&folder.to_string_lossy())),
    }
}

/// `MUSTER_LOG` overrides `level`, in the syntax of tracing's filters.
pub(crate) fn start_logging(level: &str) {
    let wanted = std::env::var("MUSTER_LOG").unwrap_or_default();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("{level},sqlx=error,{wanted}")))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

/// From now on SIGTERM and Ctrl-C cancel the token instead of ending the process. A second one still ends it.
pub(crate) fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
