//! The context of a running worker: its options, and counts of what it has done.

use super::breakdowns::NextLook;
use super::{DeleteOrders, PurgeOrders, StatsOrders};
use crate::rounds::bells::Bells;
use muster_db::{JobFilter, Session, Trouble, Worker};
use muster_model::App;
use muster_project::Project;
use muster_project::export::DumpOrders;
use muster_project::observer::{Observer, Tally};
use muster_protocol::{AppId, Time};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use tokio_util::sync::CancellationToken;

/// The options of a worker.
#[derive(Clone, Default)]
pub struct Orders {
    pub app: Option<AppId>,
    pub filter: JobFilter,
    /// The maximum number of jobs to handle.
    pub most: Option<u64>,
    /// Does the same work in transactions that are never committed, and touches no file.
    pub dry_run: bool,
    /// Handle only trickle messages of this variety.
    pub variety: Option<String>,
    pub delete: DeleteOrders,
    pub purge: PurgeOrders,
    pub stats: StatsOrders,
    pub dump: DumpOrders,
}

pub(super) struct Log;

impl Observer for Log {
    fn troubled(&self, stored_failures: &[Trouble]) {
        if let [Trouble { worker, subject, cause, detail, .. }, others @ ..] = stored_failures {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            tracing::warn!("{worker} is held up at {subject}{others}: {cause}. {detail}");
        }
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        tracing::warn!("{warning}");
    }
}

/// The context that all steps of a running worker share.
pub(super) struct Shift {
    pub(super) project: Arc<Project>,
    pub(super) worker: Worker,
    pub(super) orders: Orders,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) bells: Arc<Bells>,
    pub(super) stop: CancellationToken,
    pub(super) next_look: NextLook,
    /// When the single pass began, if this is one. A pass handles only what was due by then, so that it ends.
    pass_began: Option<Time>,
    tally: Mutex<Tally>,
    apps: tokio::sync::Mutex<(i64, Vec<Arc<App>>)>,
}

impl Shift {
    pub(super) fn new(
        project: Arc<Project>,
        kind: Worker,
        options: Orders,
        observer: Arc<dyn Observer>,
        wakeups: Arc<Bells>,
        stop: CancellationToken,
    ) -> Shift {
        Shift {
            project,
            worker: kind,
            orders: options,
            observer,
            bells: wakeups,
            stop,
            next_look: NextLook::now(),
            pass_began: None,
            tally: Mutex::default(),
            apps: Default::default(),
        }
    }

    pub(super) fn for_one_pass(self) -> Shift {
        Shift { pass_began: Some(muster_project::now()), ..self }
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
            let apps = session.apps().await?.into_values().filter(|app| self.orders.app.is_none_or(|id| id == app.id));
            *known = (revision, apps.map(Arc::new).collect());
        }
        Ok(known.1.clone())
    }

    pub(super) async fn commit(&self, session: Session) -> muster_db::Result<()> {
        if self.orders.dry_run { Ok(()) } else { session.commit().await }
    }

    pub(super) fn foresee(&self, line: fmt::Arguments<'_>) {
        if self.orders.dry_run {
            self.observer.foresee(line);
        }
    }

    pub(super) fn count(&self, kind: &'static str, count: usize) {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner).entry(kind).or_default() += count as u64;
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
