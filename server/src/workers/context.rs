//! The context of a running worker: its options, and counts of what it has done.

use super::worker_failures::NextClearTime;
use super::{DeleteOptions, PurgeOptions, StatsOptions};
use crate::rounds::wakeups::Wakeups;
use muster_db::{JobFilter, Session, StoredFailure, WorkerKind};
use muster_model::App;
use muster_project::Project;
use muster_project::export::DumpOptions;
use muster_project::observer::{WorkerCounts, WorkerObserver};
use muster_protocol::{AppId, Time};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct WorkerOptions {
    pub app: Option<AppId>,
    pub filter: JobFilter,
    /// The maximum number of jobs to handle.
    pub max_jobs: Option<u64>,
    /// Does the same work in transactions that are never committed, and touches no file.
    pub dry_run: bool,
    /// Handle only trickle messages of this variety.
    pub variety: Option<String>,
    /// The workers that the same server runs. One worker may do another's step, which saves a transaction.
    pub served_with: Vec<WorkerKind>,
    pub delete: DeleteOptions,
    pub purge: PurgeOptions,
    pub stats: StatsOptions,
    pub dump: DumpOptions,
}

pub(super) struct LogObserver;

impl WorkerObserver for LogObserver {
    fn report_failures(&self, stored_failures: &[StoredFailure]) {
        if let [StoredFailure { worker, subject, cause, detail, .. }, others @ ..] = stored_failures {
            let others = Some(others.len()).filter(|&count| count > 0);
            tracing::warn!(%worker, %subject, others, error = %cause, %detail, "a worker is held up");
        }
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        tracing::warn!(%warning, "a worker needs attention");
    }
}

/// The context that all steps of a running worker share.
pub(super) struct WorkerContext {
    pub(super) project: Arc<Project>,
    pub(super) kind: WorkerKind,
    pub(super) options: WorkerOptions,
    pub(super) observer: Arc<dyn WorkerObserver>,
    pub(super) wakeups: Arc<Wakeups>,
    pub(super) stop: CancellationToken,
    pub(super) next_clear_time: NextClearTime,
    /// When the single pass began, if this is one. A pass handles only what was due by then, so that it ends.
    pass_began: Option<Time>,
    counts: Mutex<WorkerCounts>,
    /// The revision of the project's apps, and the selected apps as they were at that revision.
    apps: tokio::sync::Mutex<(i64, Vec<Arc<App>>)>,
}

impl WorkerContext {
    /// Returns the span of one run of the worker. It is at the debug level, so that it costs nothing by default.
    pub(super) fn span(&self) -> tracing::Span {
        tracing::debug_span!("run", worker = %self.kind)
    }

    pub(super) fn new(
        project: Arc<Project>,
        kind: WorkerKind,
        options: WorkerOptions,
        observer: Arc<dyn WorkerObserver>,
        wakeups: Arc<Wakeups>,
        stop: CancellationToken,
    ) -> WorkerContext {
        WorkerContext {
            project,
            kind,
            options,
            observer,
            wakeups,
            stop,
            next_clear_time: NextClearTime::now(),
            pass_began: None,
            counts: Mutex::default(),
            apps: Default::default(),
        }
    }

    pub(super) fn for_one_pass(self) -> WorkerContext {
        WorkerContext { pass_began: Some(muster_project::now()), ..self }
    }

    pub(super) fn is_one_pass(&self) -> bool {
        self.pass_began.is_some()
    }

    pub(super) fn due_until(&self) -> Time {
        self.pass_began.unwrap_or_else(muster_project::now)
    }

    /// Returns the apps that the worker's options select.
    pub(super) async fn apps(&self) -> muster_db::Result<Vec<Arc<App>>> {
        let mut known = self.apps.lock().await;
        let mut session = self.project.database.poll().await?;
        let revision = session.apps_revision().await?;
        if revision != known.0 {
            let apps = session.apps().await?.into_values().filter(|app| self.options.app.is_none_or(|id| id == app.id));
            *known = (revision, apps.map(Arc::new).collect());
        }
        Ok(known.1.clone())
    }

    pub(super) async fn commit(&self, session: Session) -> muster_db::Result<()> {
        if self.options.dry_run { Ok(()) } else { session.commit().await }
    }

    pub(super) fn report_dry_run(&self, line: fmt::Arguments<'_>) {
        if self.options.dry_run {
            self.observer.report_dry_run(line);
        }
    }

    pub(super) fn count(&self, kind: &'static str, count: usize) {
        *self.counts.lock().unwrap_or_else(PoisonError::into_inner).entry(kind).or_default() += count as u64;
    }

    pub(super) fn counts(&self) -> WorkerCounts {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
