//! What the commands print about apps: their settings, and the credit that was earned with them.

use crate::context::Context;
use crate::listing::{Listing, columns};
use crate::output::OrderedMap;
use anyhow::Result;
use muster_db::{AppCredit, CreditHolder};
use muster_model::App;
use muster_project::Project;
use muster_project::operations::AppSummary;
use muster_project::scripts::command_line;
use muster_protocol::{AppId, VersionNumber};
use muster_validator::credit::Policy;
use muster_validator::{Tolerance, Validator};
use serde::Serialize;
use std::collections::BTreeSet;

/// An app's settings, named after the options that set them.
#[derive(PartialEq, Serialize)]
pub(super) struct AppReport<'a> {
    id: AppId,
    name: &'a str,
    title: &'a str,
    quorum: u32,
    versions: usize,
    homogeneous_app_version: bool,
    homogeneous_redundancy: Option<&'static str>,
    adaptive_replication: bool,
    beta: bool,
    deprecated: bool,
    min_version: Option<VersionNumber>,
    non_cpu_intensive: bool,
    locality: bool,
    size_classes: u32,
    hard: bool,
    punitive: bool,
    validator: Validator,
    exact: bool,
    gzip: bool,
    rtol: f64,
    atol: f64,
    exact_integers: bool,
    stderr_strings: &'a [String],
    reject_if_present: bool,
    init_script: Option<String>,
    compare_script: Option<String>,
    credit: Policy,
    max_granted_credit: Option<f64>,
    host_scale_check: bool,
    assimilator: Option<String>,
    generator: Option<String>,
    cushion: u32,
    script_timeout_seconds: u64,
    script_jobs: u32,
    held: Option<&'a str>,
}

impl AppReport<'_> {
    pub(super) fn new(app: &App) -> AppReport<'_> {
        let App { settings, processing, .. } = app;
        let tolerance = processing.tolerance.unwrap_or(Tolerance::DEFAULT);
        AppReport {
            id: app.id,
            name: &app.name,
            title: app.title(),
            quorum: app.quorum,
            versions: app.live_versions().count(),
            homogeneous_app_version: settings.homogeneous_app_version,
            homogeneous_redundancy: ["project", "fine", "coarse"]
                .get(usize::from(settings.homogeneous_redundancy))
                .copied(),
            adaptive_replication: settings.adaptive_replication,
            beta: settings.beta,
            deprecated: settings.deprecated,
            min_version: settings.min_version,
            non_cpu_intensive: settings.non_cpu_intensive,
            locality: settings.locality,
            size_classes: settings.size_classes,
            hard: settings.hard,
            punitive: settings.punitive,
            validator: processing.validator,
            exact: processing.exact,
            gzip: processing.gzip,
            rtol: tolerance.relative,
            atol: tolerance.absolute,
            exact_integers: processing.exact_integers,
            stderr_strings: &processing.stderr_strings,
            reject_if_present: processing.reject_if_present,
            init_script: processing.init_script.as_deref().map(command_line),
            compare_script: processing.compare_script.as_deref().map(command_line),
            credit: processing.credit.policy,
            max_granted_credit: processing.credit.ceiling,
            host_scale_check: processing.credit.host_scale_check,
            assimilator: processing.assimilator.as_deref().map(command_line),
            generator: processing.generator.as_deref().map(command_line),
            cushion: processing.cushion,
            script_timeout_seconds: processing.script_seconds,
            script_jobs: processing.script_jobs,
            held: processing.held.as_deref(),
        }
    }
}

#[derive(Serialize)]
struct AppRow<'a> {
    #[serde(flatten)]
    app: AppReport<'a>,
    total_credit: f64,
    expavg_credit: f64,
}
columns!(AppRow<'_>: app.id, app.name, app.quorum, app.validator, app.credit, app.versions, app.beta, app.deprecated,
    total_credit, app.held);

pub(super) async fn list(context: &Context, project: &Project) -> Result<()> {
    let mut session = project.database.snapshot().await?;
    let apps = session.apps().await?;
    let anonymous_platform = 0;
    let versions = apps.values().flat_map(|app| app.versions.iter()).map(|version| version.id.0);
    let versions: Vec<_> = versions.chain([anonymous_platform]).collect();
    let credit = session.credit_by_app(CreditHolder::Version, &versions).await?;
    Listing::new(context.output).page(apps.values().map(|app| {
        let mut row = AppRow { app: AppReport::new(app), total_credit: 0.0, expavg_credit: 0.0 };
        for earned in credit.values().flatten().filter(|earned| earned.app == app.id) {
            row.total_credit += earned.totals.total;
            row.expavg_credit += earned.totals.recent_at(muster_project::now());
        }
        row
    }))
}

/// An app as a submitter sees it. The table gives its versions' numbers and platforms as two lists.
#[derive(Serialize)]
struct RemoteAppRow<'a> {
    #[serde(flatten)]
    app: &'a AppSummary,
    #[serde(skip)]
    versions: BTreeSet<&'a str>,
    #[serde(skip)]
    platforms: BTreeSet<String>,
}
columns!(RemoteAppRow<'_>: app.name, app.title, app.quorum, app.deprecated, versions, platforms);

pub(super) async fn list_remotely(context: &Context) -> Result<()> {
    let apps = context.client(None).await?.apps().await?;
    Listing::new(context.output).page(apps.iter().map(|app| {
        let platforms = app.versions.iter().map(|version| match version.plan_class.as_str() {
            "" => version.platform.clone(),
            class => format!("{} ({class})", version.platform),
        });
        let versions = app.versions.iter().map(|version| version.version.as_str()).collect();
        RemoteAppRow { app, versions, platforms: platforms.collect() }
    }))
}

/// What a user or a team has earned with each app, by the app's name.
pub(in crate::commands) type CreditByApp = OrderedMap<String, EarnedCredit>;

#[derive(Serialize)]
pub(in crate::commands) struct EarnedCredit {
    total_credit: f64,
    expavg_credit: f64,
    results: u64,
}

/// Returns the credit of each holder in `ids`, in the same order.
pub(in crate::commands) async fn credit_of(
    project: &Project,
    holder: CreditHolder,
    ids: &[i64],
) -> Result<Vec<CreditByApp>> {
    let mut session = project.database.read().await?;
    let apps = session.apps().await?;
    let credit = session.credit_by_app(holder, ids).await?;
    let entry = |AppCredit { app, totals, instances }: &AppCredit| {
        let expavg_credit = totals.recent_at(muster_project::now());
        let earned = EarnedCredit { total_credit: totals.total, expavg_credit, results: *instances };
        Some((apps.get(app)?.name.clone(), earned))
    };
    Ok(ids.iter().map(|id| OrderedMap(credit.get(id).into_iter().flatten().filter_map(entry).collect())).collect())
}
