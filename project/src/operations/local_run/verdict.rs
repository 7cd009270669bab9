//! Judges the runs with the app's validator, as two instances of one job that had the same version.

use super::{Agreement, KeptFile, LocalTask, OutputReport, Run};
use crate::error::{Context, Result};
use crate::files::hash_file;
use crate::operations::FileSource;
use crate::output_checker::{Comparison, OutputChecker};
use crate::scripts::ScriptInput;
use flate2::write::GzEncoder;
use muster_db::{Chunk, InstanceDetails, JobDetails, StoredOutput};
use muster_protocol::files::{Layout, OutputSpec};
use muster_protocol::{HostId, JobId, Resource, UserId};
use muster_validator::{
    Assignment, CheckResult, Difference, Instance, InstanceLimits, InstanceState, Job, JobProgress, Returned,
    RoundingComparison, Validator,
};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

pub(super) struct Judge<'a> {
    task: &'a LocalTask<'a>,
    runs: &'a [Run],
    job: Job,
    checker: OutputChecker<'a>,
}

impl<'a> Judge<'a> {
    pub(super) async fn new(task: &'a LocalTask<'a>, layout: &Layout, runs: &'a [Run]) -> Result<Judge<'a>> {
        let job = as_job(task, layout, runs);
        let mut outputs = HashMap::new();
        let mut details = JobDetails { task: task.number, ..JobDetails::default() };
        for (run, number) in runs.iter().zip(0..) {
            details.instances.insert(number, InstanceDetails { id: number.into(), stderr: run.stderr.clone() });
            for ((output, spec), position) in run.report.outputs.iter().zip(&layout.outputs).zip(0..) {
                let Some(file) = &output.file else { continue };
                let stored = upload(task, file.upload(), spec, format!("upload/{number}_{position}")).await;
                outputs
                    .insert((job.key(number), position), stored.with_context(|| format!("cannot read {}", file.name))?);
            }
        }
        let details = HashMap::from([(job.id, details)]);
        let input = ScriptInput::in_store(task.project, &task.scratch.files, &task.app, outputs, details);
        Ok(Judge { task, runs, job, checker: OutputChecker::new(task.project, &task.scratch.files, &task.app, input) })
    }

    /// Returns whether the runs agree, if there are two, and why the task would fail.
    pub(super) async fn judge(&self) -> Result<(Option<Agreement>, Vec<String>)> {
        let broken = |error| Ok((None, vec![format!("the validator cannot judge the outputs: {error}")]));
        for instance in &self.job.instances {
            match self.checker.check(&self.job, instance.number).await {
                Ok((CheckResult::Bad, reason)) => {
                    return Ok((None, vec![format!("the validator rejects the task: {reason}")]));
                }
                Ok(_) => {}
                Err(error) => return broken(error),
            }
        }
        let [first, second] = self.runs else { return Ok((None, Vec::new())) };
        let agree = match self.checker.compare(&self.job, 0, 1).await {
            Ok(likeness) => likeness.agrees(),
            Err(error) => return broken(error),
        };
        let pairs = first.report.outputs.iter().zip(&second.report.outputs);
        let compared = pairs.zip(&self.job.layout.outputs).filter(|(_, spec)| !agree && !spec.uncompared);
        let mut differences = compared.filter_map(|((one, other), _)| self.difference(one, other).transpose());
        let difference = differences.next().transpose()?;
        let failure = format!(
            "the two runs disagree, so two hosts would too; give the program a fixed seed, leave times and paths out of \
             its outputs, mark a log with --no-validate NAME, or see `muster app set {} --validator`",
            self.task.app.name
        );
        let validator = self.task.app.processing.validator.to_string();
        Ok((Some(Agreement { agree, validator, difference }), Vec::from_iter((!agree).then_some(failure))))
    }

    fn difference(&self, one: &OutputReport, other: &OutputReport) -> Result<Option<String>> {
        let name = &one.name;
        let (one, other) = match (&one.file, &other.file) {
            (Some(one), Some(other)) if one.packed.is_some() => return self.packed_difference(one, other),
            (Some(one), Some(other)) => (&one.path, &other.path),
            (None, None) => return Ok(None),
            _ => return Ok(Some(format!("only one of them wrote {name}"))),
        };
        let processing = &self.task.app.processing;
        let open = |path| -> io::Result<Box<dyn io::BufRead>> {
            let file = BufReader::new(File::open(path)?);
            let is_gzipped = processing.gzip
                && !self.job.layout.outputs.iter().any(|spec| spec.name == *name && spec.gzip_when_done);
            Ok(if is_gzipped {
                Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file)))
            } else {
                Box::new(file)
            })
        };
        let found = match processing.validator {
            Validator::Numeric => processing.numeric_comparison().first_difference(open(one)?, open(other)?),
            _ if self.checker.allows_rounding(&self.job) => {
                RoundingComparison::of(open(one)?, open(other)?).map(|comparison| comparison.difference)
            }
            _ => Difference::first(open(one)?, open(other)?),
        };
        // An output that cannot be decompressed is still named.
        Ok(found
            .map_or(Some(format!("in {name}")), |found| found.map(|difference| format!("in {name} at {difference}"))))
    }

    fn packed_difference(&self, one: &KeptFile, other: &KeptFile) -> Result<Option<String>> {
        let comparison = Comparison::new(&self.task.app.processing, self.checker.allows_rounding(&self.job));
        let archives: [&mut dyn io::Read; 2] = [&mut File::open(one.upload())?, &mut File::open(other.upload())?];
        Ok(comparison.of_archives(&one.name, archives, u64::MAX, &std::env::temp_dir())?.difference)
    }
}

/// Puts an output into the temporary store, as the client would upload it.
async fn upload(task: &LocalTask<'_>, path: &Path, spec: &OutputSpec, route: String) -> Result<StoredOutput> {
    let stored = task.scratch.path_in_store(&route)?;
    if spec.gzip_when_done {
        let mut compressed = GzEncoder::new(File::create(&stored)?, flate2::Compression::default());
        io::copy(&mut File::open(path)?, &mut compressed)?;
        compressed.finish()?;
    } else {
        fs::hard_link(path, &stored).or_else(|_| fs::copy(path, &stored).map(drop))?;
    }
    let hashed = hash_file(&spec.name, &FileSource::Path(stored)).await?;
    let chunks = vec![Chunk::in_store(route, hashed.size)];
    Ok(StoredOutput { md5: hashed.md5, sha256: Some(hashed.sha256), chunks, deleted: false })
}

fn as_job(task: &LocalTask<'_>, layout: &Layout, runs: &[Run]) -> Job {
    let now = crate::now();
    let version = &task.offer.version;
    let (resource, devices) = version.coprocessor.clone().unwrap_or((Resource::CPU, 0.0));
    let instance = |(run, number): (&Run, u32)| {
        let usage = &run.report.usage;
        let assignment = Assignment {
            host: HostId(0),
            user: UserId(0),
            version: task.offer.id,
            resource: resource.clone(),
            cores: version.cores,
            devices,
            speedup: 1.0,
            memory: task.offer.memory,
            expected_seconds: usage.wall_seconds,
            upload_token: 0,
            sent_at: now,
            expires_at: now,
            flops_estimate: version.flops,
            claimed_flops: version.flops,
            core_cap: version.flops,
            group: None,
        };
        let returned = Returned {
            at: now,
            client_state: 0,
            exit_status: 0,
            elapsed_seconds: usage.wall_seconds,
            cpu_seconds: usage.cpu_seconds,
            measured: None,
            peak_memory: None,
        };
        Instance {
            state: InstanceState::Unchecked,
            assignment: Some(assignment),
            returned: Some(returned),
            ..Instance::unsent(number)
        }
    };
    let queue = &task.queue;
    Job {
        id: JobId(0),
        name: task.job_name(),
        app: queue.app,
        batch: queue.batch,
        submission: queue.submission,
        cost: queue.cost,
        limits: InstanceLimits::NO_RETRY,
        attributes: queue.attributes.clone(),
        layout: layout.clone().into(),
        payload: task.payload.clone().into(),
        progress: JobProgress::default(),
        retention: Default::default(),
        instances: runs.iter().zip(0..).map(instance).collect(),
        effects: Default::default(),
    }
}
