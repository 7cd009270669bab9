//! Shows what the scheduler would send one host, with its verdict on each queue and version.

use super::queue_label;
use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::Result;
use muster_project::operations::Explanation;
use muster_protocol::names::instance_name;
use muster_protocol::reply::SentInstance;
use muster_protocol::units::duration_text;
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_scheduler::{Assessment, Catalog, Queue, VersionVerdict};
use serde::{Serialize, Serializer};
use std::fmt;

const MAX_INSTANCES_SHOWN: usize = 10;

/// The output has an entry for each pair of a queue and a version, so a queue's verdicts are made as they are written.
pub(super) fn show(context: &Context, explanation: &Explanation<'_>) -> Result<()> {
    let Explanation { host, queues, outcome, .. } = explanation;
    let report = HostReport {
        host: *host,
        tasks: outcome.reply.instances.iter().map(InstanceReport::new).collect(),
        reasons: outcome.reasons.iter().map(ToString::to_string).collect(),
        messages: outcome.reply.messages.iter().map(|message| message.text.as_str()).collect(),
        queues: queues.iter().map(|(queue, assessment)| QueueReport::new(explanation, queue, assessment)).collect(),
    };
    context.output.result(report, HostText(explanation))
}

struct HostText<'a>(&'a Explanation<'a>);

impl fmt::Display for HostText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Explanation { host, catalog, queues, outcome, .. } = self.0;
        let instances = &outcome.reply.instances;
        let subject = host.map_or("A new host with this request".into(), |id| format!("Host {id}"));
        write!(f, "{subject} would be sent {}.", counted(instances.len() as u64, "task"))?;
        let mut add_line = |line: String| write!(f, "\n{}", without_control_chars(&line));
        instances.iter().take(MAX_INSTANCES_SHOWN).map(instance_line).try_for_each(&mut add_line)?;
        if instances.len() > MAX_INSTANCES_SHOWN {
            add_line(format!("  and {} more", instances.len() - MAX_INSTANCES_SHOWN))?;
        }
        for message in &outcome.reply.messages {
            add_line(format!("It would be told: {}", message.text))?;
        }
        for (queue, assessment) in queues {
            let app = app_name(catalog, queue);
            let verdict = match &assessment.verdict {
                Ok(version) => format!("can run with {version}"),
                Err(refusal) => format!("refused: {refusal}"),
            };
            add_line(String::new())?;
            add_line(format!("Batch {} of {app}, {}: {verdict}", queue.batch, queue_label(&catalog.apps, queue)))?;
            self.0.versions(queue).iter().try_for_each(|version| add_line(format!("  {version}")))?;
        }
        Ok(())
    }
}

fn instance_line(sent: &SentInstance) -> String {
    let version = &sent.version;
    let device = version.coprocessor.as_ref().map_or("CPU".into(), |(resource, _)| resource.to_string());
    let name = instance_name(&sent.job_name, sent.number);
    let expected = duration_text(sent.fpops_estimate / version.flops);
    let label = format!("{} {}", version.number, version.plan_class);
    let members = sent.group.as_ref().map(|group| group.members.len());
    let name = members.map_or(name, |count| format!("a group of {count} tasks"));
    format!("  {name} with {} on the {device}, about {expected}", label.trim())
}

fn app_name<'a>(catalog: &'a Catalog, queue: &Queue) -> &'a str {
    catalog.apps.get(&queue.app).map_or("", |app| &app.name)
}

#[derive(Serialize)]
struct HostReport<'a> {
    host: Option<HostId>,
    tasks: Vec<InstanceReport<'a>>,
    reasons: Vec<String>,
    messages: Vec<&'a str>,
    queues: Vec<QueueReport<'a>>,
}

#[derive(Serialize)]
struct InstanceReport<'a> {
    name: String,
    app: &'a str,
    version_num: VersionNumber,
    plan_class: &'a str,
    resource: &'a str,
    flops: f64,
}

impl InstanceReport<'_> {
    fn new(sent: &SentInstance) -> InstanceReport<'_> {
        let version = &sent.version;
        InstanceReport {
            name: instance_name(&sent.job_name, sent.number),
            app: &version.app,
            version_num: version.number,
            plan_class: &version.plan_class,
            resource: version.coprocessor.as_ref().map_or("cpu", |(resource, _)| resource.name()),
            flops: version.flops,
        }
    }
}

/// The version that the host would run a queue with, or the reason why there is none.
#[derive(Serialize)]
struct QueueReport<'a> {
    batch: BatchId,
    app: &'a str,
    queue: String,
    version: Option<&'a str>,
    reason: Option<String>,
    versions: VersionReports<'a>,
}

impl<'a> QueueReport<'a> {
    fn new(explanation: &'a Explanation<'a>, queue: &'a Queue, assessment: &'a Assessment) -> QueueReport<'a> {
        let catalog = &explanation.catalog;
        QueueReport {
            batch: queue.batch,
            app: app_name(catalog, queue),
            queue: queue_label(&catalog.apps, queue),
            version: assessment.verdict.as_deref().ok(),
            reason: assessment.verdict.as_ref().err().map(ToString::to_string),
            versions: VersionReports { explanation, queue },
        }
    }
}

struct VersionReports<'a> {
    explanation: &'a Explanation<'a>,
    queue: &'a Queue,
}

impl Serialize for VersionReports<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.explanation.versions(self.queue).iter().map(VersionReport::new))
    }
}

#[derive(Serialize)]
struct VersionReport<'a> {
    version: &'a str,
    usable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    ranking: Option<RankingReport<'a>>,
}

#[derive(Serialize)]
struct RankingReport<'a> {
    resource: &'a str,
    ranking_flops: f64,
    samples: u64,
    random_factor: f64,
    flops: f64,
}

impl VersionReport<'_> {
    fn new(VersionVerdict { version, verdict }: &VersionVerdict) -> VersionReport<'_> {
        let ranking = verdict.as_ref().ok().map(|ranking| RankingReport {
            resource: ranking.resource.name(),
            ranking_flops: ranking.ranking_flops,
            samples: ranking.samples,
            random_factor: ranking.random_factor,
            flops: ranking.runtime_flops,
        });
        let reason = verdict.as_ref().err().map(ToString::to_string);
        VersionReport { version, usable: verdict.is_ok(), reason, ranking }
    }
}
