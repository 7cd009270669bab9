//! The demo's app and jobs, created with the same operations that the commands use.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use muster_model::App;
use muster_project::operations::{FileSource, NamedFile, NewVersion, Resources, Submission, SubmitRequest};
use muster_project::programs::{ProgramSpec, Wrapper};
use muster_project::{Project, operations};
use muster_protocol::{BatchId, platforms};
use tokio_util::sync::CancellationToken;

const APP: &str = "primes";
const PROGRAM: &[u8] = include_bytes!(env!("MUSTER_PRIMES"));
const QUORUM: u32 = 2;
/// How many numbers one job searches for primes.
const BLOCK_SIZE: u64 = 10_000_000;
pub(super) const BLOCKS: u64 = 100;
pub(super) const BLOCKS_FOR_STOCK_CLIENTS: u64 = 10;
pub(super) const LIMIT: u64 = BLOCKS * BLOCK_SIZE;
/// π(10⁹), which the volunteers' total is checked against.
pub(super) const PUBLISHED_COUNT: u64 = 50_847_534;

pub(super) fn platform() -> Result<&'static str> {
    platforms::native().context("BOINC clients have no name for this machine's platform")
}

pub(super) async fn add_app(project: &Project) -> Result<()> {
    operations::add_app(project, &App::new(APP, QUORUM)).await?;
    let program = ProgramSpec {
        files: vec![NamedFile { name: APP.into(), source: FileSource::Embedded(PROGRAM.into()) }],
        platforms: vec![platform()?.into()],
        wrapper: Wrapper::Muster(crate::wrappers::wrapper_for),
        ..ProgramSpec::default()
    };
    let version =
        NewVersion { app: APP.into(), number: None, plan_class: String::new(), settings: Default::default(), program };
    operations::add_version(project, version).await?;
    Ok(())
}

pub(super) async fn submit(project: &Project, blocks: u64) -> Result<BatchId> {
    let submission = Submission {
        app: APP.into(),
        resources: Resources { tasks: Some(blocks.to_string()), memory: Some("10M".into()), ..Resources::default() },
        arguments: vec!["{}".into(), BLOCK_SIZE.to_string()],
        stdout: Some("count".into()),
        max_output: Some(100),
        fpops: Some(4e9),
        deadline_seconds: Some(86_400),
        disk: Some(10 << 20),
        ..Submission::default()
    };
    let request = SubmitRequest { submissions: vec![submission], allow_infeasible: true, ..SubmitRequest::default() };
    let submitter = operations::find_submitter(project, None).await?;
    let forecasts = operations::submit(project, &submitter, &request, &CancellationToken::new(), &|_, _| {}).await?;
    forecasts.first().and_then(|forecast| forecast.batch).context("no batch was made")
}

/// The sum of the validated outputs.
pub(super) async fn sum_outputs(project: &Project, batch: BatchId) -> Result<u64> {
    let tasks = operations::fetch_page(project, batch, 0, Default::default()).await?.tasks;
    let mut sum = 0;
    for stored in tasks.iter().flat_map(|task| &task.outputs).filter_map(|output| output.stored.as_ref()) {
        let bytes = project.read_output(stored).map_ok(Vec::from).try_concat().await?;
        sum += String::from_utf8(bytes)?.trim().parse::<u64>()?;
    }
    Ok(sum)
}
