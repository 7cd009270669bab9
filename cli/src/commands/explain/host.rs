//! Shows what the scheduler would send one host, with its verdict on each queue and version.

use super::queue_label;
use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::Result;
use muster_project::operations::Explanation;
use muster_protocol::names::instance_name;
use muster_protocol::reply::SentInstance;
use muster_protocol::units::duration_text;
use muster_scheduler::{Assessment, Queue, VersionVerdict};
use serde_json::{Value, json};

const MAX_INSTANCES_SHOWN: usize = 10;

pub(super) fn show(context: &Context, explanation: &Explanation) -> Result<()> {
    let Explanation { host, catalog, queues, outcome } = explanation;
    let instances = &outcome.reply.instances;
    let app = |queue: &Queue| catalog.apps.get(&queue.app).map_or("", |app| &app.name);
    let subject = host.map_or("A new host with this request".into(), |id| format!("Host {id}"));
    let mut lines = vec![format!("{subject} would be sent {}.", counted(instances.len() as u64, "task"))];
    lines.extend(instances.iter().take(MAX_INSTANCES_SHOWN).map(instance_line));
    lines.extend(
        (instances.len() > MAX_INSTANCES_SHOWN)
            .then(|| format!("  and {} more", instances.len() - MAX_INSTANCES_SHOWN)),
    );
    lines.extend(outcome.reply.messages.iter().map(|message| format!("It would be told: {}", message.text)));
    for (queue, assessment) in queues {
        let verdict = match &assessment.verdict {
            Ok(version) => format!("can run with {version}"),
            Err(refusal) => format!("refused: {refusal}"),
        };
        lines.extend([
            String::new(),
            format!("Batch {} of {}, {}: {verdict}", queue.batch, app(queue), queue_label(&catalog.apps, queue)),
        ]);
        lines.extend(assessment.versions.iter().map(|version| format!("  {version}")));
    }
    let object = json!({
        "host": host,
        "tasks": instances.iter().map(describe_instance).collect::<Value>(),
        "reasons": outcome.reasons.iter().map(ToString::to_string).collect::<Value>(),
        "messages": outcome.reply.messages.iter().map(|message| message.text.as_str()).collect::<Value>(),
        "queues": queues.iter().map(|(queue, assessment)| describe_queue(app(queue), &queue_label(&catalog.apps, queue), queue, assessment)).collect::<Value>(),
    });
    context.output.result(object, lines.iter().map(|line| without_control_chars(line)).collect::<Vec<_>>().join("\n"))
}

fn instance_line(sent: &SentInstance) -> String {
    let version = &sent.version;
    let device = version.coprocessor.as_ref().map_or("CPU".into(), |(resource, _)| resource.to_string());
    let name = instance_name(&sent.job_name, sent.number);
    let expected = duration_text(sent.fpops_estimate / version.flops);
    format!(
        "  {name} with {} on the {device}, about {expected}",
        format!("{} {}", version.number, version.plan_class).trim()
    )
}

fn describe_instance(sent: &SentInstance) -> Value {
    let version = &sent.version;
    json!({
        "name": instance_name(&sent.job_name, sent.number),
        "app": version.app,
        "version_num": version.number,
        "plan_class": version.plan_class,
        "resource": version.coprocessor.as_ref().map_or("cpu", |(resource, _)| resource.name()),
        "flops": version.flops,
    })
}

fn describe_queue(app: &str, label: &str, queue: &Queue, assessment: &Assessment) -> Value {
    let version = |VersionVerdict { version, verdict }: &_| match verdict {
        Err(refusal) => json!({"version": version, "usable": false, "reason": refusal.to_string()}),
        Ok(ranking) => json!({
            "version": version,
            "usable": true,
            "resource": ranking.resource,
            "ranking_flops": ranking.ranking_flops,
            "samples": ranking.samples,
            "random_factor": ranking.random_factor,
            "flops": ranking.runtime_flops,
        }),
    };
    json!({
        "batch": queue.batch,
        "app": app,
        "queue": label,
        "version": assessment.verdict.as_ref().ok(),
        "reason": assessment.verdict.as_ref().err().map(ToString::to_string),
        "versions": assessment.versions.iter().map(version).collect::<Value>(),
    })
}
