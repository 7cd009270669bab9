//! From a submission to the terms of its jobs, with every check that comes before anything is stored.

use super::create_work::AppTemplates;
use super::forecast::{self, Forecast, Member};
use super::{Submission, find_batch};
use crate::Project;
use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_db::{Submitter, Terms};
use muster_protocol::AssociationId;
use muster_protocol::files::{Layout, Output};
use muster_scheduler::resources::{Options, Request, USUAL_URGENCY};
use muster_scheduler::{App, Association};
use muster_validator::credit::Policy;
use muster_validator::{Cost, Limits, Target, Traits};
use std::borrow::Cow;
use std::time::Duration;

/// BOINC's default.
const USUAL_MEMORY: u64 = 500_000_000;

pub(super) struct Plan<'a> {
    pub(super) submission: Cow<'a, Submission>,
    pub(super) app: App,
    pub(super) association: (AssociationId, Association),
    /// One, or those of a sweep. They still lack the submission's inputs and their disk space.
    pub(super) parts: Vec<Part>,
    pub(super) forecast: Forecast,
}

pub(super) struct Part {
    pub(super) terms: Terms,
    /// They follow each task's own.
    pub(super) cells: Vec<String>,
}

/// In a dry run, every active host is looked at even once enough fit.
pub(super) async fn plan<'a>(
    project: &Project,
    who: &Submitter,
    given: &'a Submission,
    dry_run: bool,
) -> Result<Plan<'a>> {
    let (templates, mut filled) = (AppTemplates::of(project, given, dry_run).await?, Cow::Borrowed(given));
    if let Some(templates) = &templates {
        templates.fill(filled.to_mut(), &project.app(&given.app).await?)?;
    }
    let submission = &*filled;
    let (options, requests) = resolve(project, submission)?;
    ensure!(!submission.app.is_empty(), "name the app that runs the tasks, with --app");
    let app = project.app(&submission.app).await?;
    submission.check_numbers()?;
    submission.check_files(&app)?;
    let mut warnings = submission.check_table()?;
    check_rights(who, submission, &requests)?;
    let association = association(project, who, submission, &options).await?;
    let traits = Traits { association: Some(association.0), ..traits(project, submission, &app).await? };
    let member = |request: Request| {
        let mut terms = terms(submission, &app, &request, &traits)?;
        templates.iter().for_each(|templates| templates.complete(&mut terms));
        Ok(Member { terms, request })
    };
    let members = requests.into_iter().map(member).collect::<Result<Vec<_>>>()?;
    let (parts, mut forecast) = match &members[..] {
        [one] => forecast::single(project, &app, one, &association.1, dry_run).await?,
        _ => {
            ensure!(
                traits.target.is_none(),
                "a sweep chooses its hosts, so it cannot have a target; give --scale one name"
            );
            forecast::sweep(project, &app, &members, &association.1, options.max_classes).await?
        }
    };
    let no_version =
        || format!("{} has no version yet; the tasks wait until `muster version add` gives it one", app.name);
    warnings.extend(app.live_versions().next().is_none().then(no_version));
    if submission.credit.is_some() && app.handling.credit.policy != Policy::Fixed {
        warnings.push(format!("--credit counts only after `muster app set {} --credit fixed`", app.name));
    }
    let is_idle = options.max_classes.is_some() && members.len() == 1;
    warnings
        .extend(is_idle.then(|| "--max-classes counts only for a sweep, which is a --scale of several names".into()));
    forecast.warnings.extend(warnings.into_iter().chain(templates.into_iter().flat_map(|it| it.warnings)));
    (forecast.name, forecast.tasks) = (submission.name.clone(), parts.iter().map(|part| part.terms.tasks).sum());
    Ok(Plan { submission: filled, app, association, parts, forecast })
}

fn resolve(project: &Project, submission: &Submission) -> Result<(Options, Vec<Request>)> {
    let given = &submission.resources;
    let mut options =
        Options::read(given.iter().map(|(key, text)| (key.as_str(), text.as_str()))).map_err(|why| anyhow!(why))?;
    if let Some(listed) = submission.listed_tasks() {
        ensure!(
            options.tasks.is_none(),
            "--ntasks cannot go with --each or --table, which say how many tasks there are; leave it out"
        );
        options.tasks = Some(listed.max(1));
    }
    let counts = options.tasks.is_some() || ["nodes", "quorum", "replicas"].iter().any(|key| given.contains_key(*key));
    ensure!(
        !(submission.broadcast && counts),
        "--broadcast gives each host one task, so leave out --ntasks, --nodes, --each, --table, --quorum and --replicas"
    );
    if given.contains_key("gpu_type") {
        project.check_files()?;
    }
    let requests = options.resolve(&project.rules().classes.coprocessors()).map_err(|why| anyhow!(why))?;
    ensure!(
        !submission.broadcast || requests.iter().all(|it| it.spread().is_none()),
        "--broadcast cannot go with a --scale of several nodes"
    );
    Ok((options, requests))
}

pub(super) fn check_urgency(who: &Submitter, urgency: u8) -> Result<()> {
    ensure!(
        who.operator || urgency <= USUAL_URGENCY,
        "--urgency {urgency} is for operators; choose from 0 to {USUAL_URGENCY}"
    );
    Ok(())
}

fn check_rights(who: &Submitter, it: &Submission, requests: &[Request]) -> Result<()> {
    let is_targeted = it.broadcast || it.target_host.is_some() || it.target_user.is_some() || it.target_team.is_some();
    ensure!(
        who.operator || !is_targeted,
        "--broadcast and the --target options go before everyone's share, so they are for operators"
    );
    ensure!(who.operator || it.credit.is_none(), "--credit is for operators; leave it out");
    requests.iter().try_for_each(|request| check_urgency(who, request.urgency))
}

async fn association(
    project: &Project,
    who: &Submitter,
    submission: &Submission,
    options: &Options,
) -> Result<(AssociationId, Association)> {
    let batch = match submission.batch {
        Some(id) => Some(find_batch(project, who, id).await?),
        None => None,
    };
    let mut session = project.database.snapshot().await?;
    if let Some(batch) = batch {
        ensure!(!batch.cancelled, "batch {} is cancelled; leave out --batch to start a new one", batch.id);
        ensure!(
            check_urgency(who, batch.terms.urgency).is_ok(),
            "an operator has raised batch {} to urgency {}, so only an operator can add to it; leave out --batch",
            batch.id,
            batch.terms.urgency
        );
        ensure!(
            options.urgency.is_none() && options.bank.is_none(),
            "--urgency and --bank belong to the whole batch, so they cannot go with --batch; see `muster batch set`"
        );
        return session
            .associations_of(batch.submitter_id)
            .await?
            .remove_entry(&batch.terms.association)
            .context("the batch has no submitter");
    }
    let (own, banks) = (session.associations_of(who.id).await?, session.tree(false).await?.banks);
    let name = |association: &Association| banks.get(&association.bank).map_or("", |bank| bank.name.as_str());
    let is_meant =
        |it: &Association| options.bank.as_ref().map_or(it.bank == who.default_bank, |bank| bank == name(it));
    let choices = own.values().map(name).collect::<Vec<_>>().join(", ");
    let missing = || {
        format!(
            "--bank: {} is not in {:?}; choose from {choices}",
            who.name,
            options.bank.as_deref().unwrap_or_default()
        )
    };
    own.into_iter().find(|it| is_meant(&it.1)).with_context(missing)
}

async fn target(project: &Project, it: &Submission) -> Result<Option<Target>> {
    Ok(Some(match (it.target_host, &it.target_user, &it.target_team) {
        (None, None, None) => return Ok(it.broadcast.then_some(Target::Everyone)),
        (Some(id), None, None) => {
            project
                .database
                .read()
                .await?
                .known_host(id)
                .await?
                .with_context(|| format!("there is no host {id}; see `muster host list`"))?;
            Target::Host(id)
        }
        (None, Some(email), None) => Target::User(
            project.credentials(email).await.map_err(|why| anyhow!("{email}: {why}; see `muster user list`"))?.user.id,
        ),
        (None, None, Some(name)) => {
            let missing =
                || format!("there is no team {name:?}; give it a member with `muster user set EMAIL --team NAME`");
            Target::Team(project.database.read().await?.team_named(name).await?.with_context(missing)?.id)
        }
        _ => bail!("tasks can have only one of --target-host, --target-user and --target-team"),
    }))
}

/// Refuses what no host could ever be sent.
async fn traits(project: &Project, submission: &Submission, app: &App) -> Result<Traits> {
    let (target, is_broadcast, options) =
        (target(project, submission).await?, submission.broadcast, &project.config().dispatch);
    ensure!(
        !app.settings.deprecated,
        "{0} is deprecated; undo that with `muster app set {0} --deprecated=false`",
        app.name
    );
    let option = if is_broadcast { "enable_assignment_multi" } else { "enable_assignment" };
    let is_on = target.is_none() || if is_broadcast { options.broadcast } else { options.targeted };
    ensure!(is_on, "such tasks are sent only with <{option}>1</{option}> in config.xml; add that first");
    if let Some(pinned) = submission.app_version {
        let exists = app.live_versions().any(|version| version.number == pinned);
        ensure!(exists, "{} has no version {pinned} that is in use; see `muster version list`", app.name);
    }
    let classes = app.settings.size_classes;
    let has_class = submission.size_class.is_none_or(|class| class < classes);
    ensure!(has_class, "{} has {classes} size classes, counted from 0; see `muster app set --size-classes`", app.name);
    Ok(Traits {
        passing: submission.passing(app)?,
        priority: submission.priority,
        keywords: submission.keywords.clone(),
        size_class: submission.size_class,
        pinned_version: submission.app_version,
        bandwidth: submission.bandwidth,
        target,
        broadcast: is_broadcast.then(|| submission.arguments.clone()),
        ..Traits::default()
    })
}

fn terms(submission: &Submission, app: &App, request: &Request, traits: &Traits) -> Result<Terms> {
    let is_adaptive =
        app.settings.adaptive_replication && app.quorum > 1 && request.replicas.is_none() && traits.target.is_none();
    let quorum =
        if is_adaptive { 1 } else { request.quorum.unwrap_or(app.quorum.min(request.replicas.unwrap_or(u32::MAX))) };
    let replicas = request.replicas.unwrap_or(quorum);
    let on_one_host = matches!(traits.target, Some(Target::Host(_))) && !submission.broadcast;
    ensure!(!on_one_host || replicas == 1, "one host cannot give two answers; add --quorum 1");
    let output = |name: &String| Output {
        name: name.clone(),
        max_size: submission.max_output,
        optional: submission.optional.contains(name),
        uncompared: submission.no_validate.contains(name),
        ..Output::default()
    };
    let Submission { fpops: fpops_estimate, fpops_bound, credit, sticky, .. } = *submission;
    let time_allowed = Duration::from_secs(submission.deadline_seconds.max(2 * request.time_limit.unwrap_or(0)));
    Ok(Terms {
        app: app.id,
        app_name: app.name.clone(),
        tasks: if submission.broadcast { 0 } else { request.tasks },
        urgency: request.urgency,
        quorum,
        replicas,
        limits: Limits::with_retries(if is_adaptive { app.quorum } else { replicas }),
        cost: Cost { fpops_estimate, fpops_bound, memory: USUAL_MEMORY, disk: 0, time_allowed, credit },
        layout: Layout {
            reported_later: false,
            inputs: Vec::new(),
            outputs: submission.output_names().map(output).collect(),
            sticky,
            stdout: submission.stdout.clone(),
            columns: submission.columns().into(),
        },
        traits: Traits {
            shape: request.shape.clone(),
            memory: request.memory,
            time_limit: request.time_limit,
            spread: request.spread(),
            quorum_if_untrusted: is_adaptive.then_some(app.quorum),
            ..traits.clone()
        },
    })
}
