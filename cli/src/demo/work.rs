//! The demo's app and tasks, made with the operations that the commands use.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use muster_protocol::{BatchId, platforms};
use muster_scheduler::App;
use muster_server::Project;
use muster_server::operations::{self, NamedFile, NewVersion, Source, Submission, TaskPages, Tasks};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const APP: &str = "primes";
const PROGRAM: &[u8] = include_bytes!(env!("MUSTER_PRIMES"));
const WIDTH: u64 = 10_000_000;
pub(super) const BLOCKS: u64 = 100;
pub(super) const BLOCKS_FOR_GUESTS: u64 = 10;
pub(super) const LIMIT: u64 = BLOCKS * WIDTH;
/// π(10⁹), which the volunteers' total is checked against.
pub(super) const PUBLISHED_COUNT: u64 = 50_847_534;

pub(super) fn platform() -> Result<&'static str> {
    platforms::native().context("BOINC clients have no name for this machine's platform")
}

pub(super) async fn add_app(project: &Project) -> Result<()> {
    let mut session = project.database.write().await?;
    session.add_app(&App::new(APP, 2), muster_server::now()).await?;
    session.commit().await?;
    let version = NewVersion {
        app: APP.into(),
        number: None,
        platform: platform()?.into(),
        program: NamedFile { name: APP.into(), source: Source::Embedded(PROGRAM) },
        plan_class: String::new(),
        settings: Default::default(),
        extras: Vec::new(),
        wrapper: Some(Source::Embedded(crate::WRAPPER)),
    };
    operations::add_version(project, version).await.map(drop)
}

pub(super) async fn submit(project: &Project, blocks: u64) -> Result<BatchId> {
    let submission = Submission {
        optional: Vec::new(),
        uncompared: Vec::new(),
        credit: None,
        app: APP.into(),
        batch: None,
        tasks: Tasks::Count(blocks),
        arguments: vec!["{}".into(), WIDTH.to_string()],
        inputs: Vec::new(),
        outputs: Vec::new(),
        stdout: Some("count".into()),
        max_output: 100,
        fpops_estimate: 4e9,
        fpops_bound: None,
        memory: 10 << 20,
        sticky: false,
        traits: Default::default(),
        deadline: Duration::from_secs(86_400),
        disk: Some(10 << 20),
        quorum: None,
        replicas: None,
    };
    Ok(operations::submit(project, &submission, &CancellationToken::new(), |_| {}).await?.batch)
}

/// The sum of the validated outputs.
pub(super) async fn answer(project: &Project, batch: BatchId) -> Result<u64> {
    let (mut pages, mut sum) = (TaskPages::new(project, batch), 0);
    while let Some(tasks) = pages.next().await? {
        for stored in tasks.iter().flat_map(|task| &task.outputs).filter_map(|(_, stored)| stored.as_ref()) {
            let bytes = project.read_output(stored).map_ok(Vec::from).try_concat().await?;
            sum += String::from_utf8(bytes)?.trim().parse::<u64>()?;
        }
    }
    Ok(sum)
}
