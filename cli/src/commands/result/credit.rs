//! `muster result credit`: explains step by step how an instance's credit was computed.

use crate::context::Context;
use anyhow::{Context as _, Result};
use muster_db::{LedgerEntry, WorkerKind};
use muster_project::operations::stored_failures;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_validator::credit::{ClaimLimit, CreditBasis, CreditBreakdown, CreditClaim};
use muster_validator::{Assignment, InstanceState, Job};
use serde::Serialize;

/// One step of the credit computation, with the value that it produces.
#[derive(Serialize)]
struct Step {
    #[serde(rename = "step")]
    name: &'static str,
    value: f64,
    #[serde(rename = "cap")]
    is_cap: bool,
    text: String,
}

#[derive(Serialize)]
struct CreditReport {
    name: String,
    state: &'static str,
    granted_credit: f64,
    capped: bool,
    caps: Vec<&'static str>,
    steps: Vec<Step>,
}

fn step(name: &'static str, value: f64, text: String) -> Step {
    Step { name, value, text, is_cap: false }
}

/// A step that limited the credit.
fn cap(name: &'static str, value: f64, text: String) -> Step {
    Step { name, value, text, is_cap: true }
}

/// Explains the credit of the instance whose name or id is `wanted`.
pub(in crate::commands) async fn explain(context: &Context, wanted: &str) -> Result<()> {
    let mut session = context.project().await?.database.snapshot().await?;
    let key = match wanted.parse() {
        Ok(id) => session.instance_with_id(id).await?,
        Err(_) => split_instance_name(wanted).map(|(job, number)| (job.to_owned(), number)),
    };
    let missing = || format!("there is no result {wanted:?}; see `muster result list`, or archives/ if it was purged");
    let (job_name, number) = key.with_context(missing)?;
    // A read-only session takes no locks, so this only loads the job.
    let job = session.lock_jobs_named(&[&job_name]).await?.pop().with_context(missing)?;
    let instance = job.instance(number).with_context(missing)?;
    let entries = session.ledger_entries_of(&[job.id]).await?;
    let name = instance_name(&job.name, number);
    let instance_entries = entries.iter().filter(|entry| entry.grant.instance.number == number);

    let steps: Vec<_> = instance_entries.clone().flat_map(|entry| steps(&job, entry, &entries)).collect();
    let granted = instance_entries.fold(0.0, |sum, entry| sum + entry.grant.amount);
    let mut caps: Vec<_> = steps.iter().filter(|step| step.is_cap).map(|step| step.name).collect();
    caps.dedup();
    let failure = session.failures_of(WorkerKind::Validate, &[job.id.0]).await?.pop();
    let lines: String =
        steps.iter().map(|step| format!("\n  {:14} {}", step.name.replace('_', " "), step.text)).collect();
    let conclusion = match &caps[..] {
        _ if steps.is_empty() => match failure {
            Some(failure) if instance.state.awaits_verdict() => stored_failures::describe(&failure, 1),
            _ => no_credit_reason(instance.state).into(),
        },
        [] => "No cap was applied.".into(),
        caps => format!("Caps applied: {}.", caps.join(", ").replace('_', " ")),
    };
    let state = instance.state.name();
    let text = format!("{name} is {} and has earned {granted:.6}.{lines}\n{conclusion}", state.replace('_', " "));
    let report = CreditReport { name, state, granted_credit: granted, capped: !caps.is_empty(), caps, steps };
    context.output.result(report, text)
}

fn no_credit_reason(state: InstanceState) -> &'static str {
    match state {
        InstanceState::Unsent | InstanceState::InProgress | InstanceState::NoReply => "It has not been returned.",
        InstanceState::Unchecked | InstanceState::Inconclusive => "It waits for a quorum that agrees.",
        InstanceState::Invalid => "It disagrees with the task's answer.",
        InstanceState::Rejected => {
            "It did not pass the validator's check. The server's log has any message from the validator's script."
        }
        InstanceState::TooLate => "It came after the outputs to compare it with were deleted.",
        InstanceState::NeverChecked => "Its task failed or was cancelled.",
        InstanceState::Disagreed => "Its task's answers all differed, so none was accepted.",
        InstanceState::Unverified => {
            "It differs from the task's answer, as an honest result from its platform or device might, and could not \
             be checked."
        }
        _ => "Only a valid instance earns credit.",
    }
}

/// Returns the steps behind `entry`, one of the job's `entries` in the credit ledger.
fn steps(job: &Job, entry: &LedgerEntry, entries: &[LedgerEntry]) -> Vec<Step> {
    let grant = &entry.grant;
    let CreditBreakdown { basis, expected, claim, before_ceiling } = entry.grant.breakdown;
    let sent = job.instance(grant.instance.number).and_then(|instance| instance.assignment.as_ref());
    let mut steps = Vec::new();
    if let Some((claim, sent)) = claim.zip(sent) {
        let text = format!("{:.3} s, at most the time between sending and reporting", claim.seconds);
        steps.push(step("run_time", claim.seconds, text));
        steps.extend(speed_steps(&claim, sent, basis));
        steps.extend(scale_steps(&claim, basis));
    }
    let uncapped = before_ceiling.unwrap_or(grant.amount);
    let pool = entries.iter().filter(|other| other.grant.breakdown.basis == basis).filter_map(|other| {
        let claim = other.grant.breakdown.claim?;
        Some(format!("{:.1}% of {:.6} (_{})", 100.0 * claim.weight, claim.credit, other.grant.instance.number))
    });
    let pool = pool.collect::<Vec<_>>().join(" + ");
    let explanation = match basis {
        // Low claims are dropped so that a host that understates its time does not lower the others' credit.
        CreditBasis::Claims => format!(
            "{pool}; a claim weighs less the further it is from the usual {expected:.6}, and has no weight if a higher claim is nearer"
        ),
        CreditBasis::RunTimes => format!("{pool}; a lower claim weighs more"),
        CreditBasis::OwnClaim => "its own claim".into(),
        CreditBasis::CappedByEvidence => {
            "as much of its claim as the other results and its host's record support".into()
        }
        CreditBasis::Expected => "the usual amount, since every claim was above --max-granted-credit".into(),
        CreditBasis::Fixed => "fixed when the task was submitted".into(),
        CreditBasis::Unpaid => "its app grants no credit".into(),
        CreditBasis::Late => {
            format!("what _{} had earned before this result arrived", job.progress.canonical.unwrap_or_default())
        }
        CreditBasis::Imported => "what BOINC granted, before the project moved".into(),
        CreditBasis::Trickle => format!("for message {}", entry.trickle.unwrap_or_default()),
    };
    let is_cap = matches!(basis, CreditBasis::Expected | CreditBasis::CappedByEvidence);
    steps.push(Step { is_cap, ..step("grant", uncapped, format!("{uncapped:.6}: {explanation}")) });
    if before_ceiling.is_some() {
        steps.push(cap("ceiling", grant.amount, format!("{:.6}, by the app's --max-granted-credit", grant.amount)));
    }
    steps
}

fn speed_steps(claim: &CreditClaim, sent: &Assignment, basis: CreditBasis) -> Vec<Step> {
    let speed = |explanation: &str| step("speed", claim.flops, format!("{:.3e} FLOPS{explanation}", claim.flops));
    if basis == CreditBasis::Trickle {
        return vec![speed(", the speed of one core, up to the 95th percentile of the active hosts")];
    }
    // A claim uses the speed that was recorded at sending, unless that was not measured.
    if claim.flops != sent.flops_estimate {
        return vec![speed(", assumed since the host had not run its benchmark")];
    }
    if sent.claimed_flops <= claim.flops * (1.0 + 1e-9) {
        let explanation = ", the peak speed of the devices that it used; a core could count for up to";
        return vec![speed(&format!("{explanation} {:.3e}", sent.core_cap))];
    }
    let text = format!(
        "{:.3e} FLOPS, since no device counts for over 1.1 times the 95th percentile ({:.3e} a core)",
        claim.flops, sent.core_cap
    );
    let claimed = step("speed", sent.claimed_flops, format!("{:.3e} FLOPS claimed", sent.claimed_flops));
    vec![claimed, cap("speed_cap", claim.flops, text)]
}

fn scale_steps(claim: &CreditClaim, basis: CreditBasis) -> Vec<Step> {
    let mut steps = vec![step("raw_claim", claim.raw(), format!("{:.6}, at 200 for a day of 1e9 FLOPS", claim.raw()))];
    for (name, scale, absent) in [
        (
            "version_scale",
            claim.version_scale,
            "needs 100 results from each of two CPU versions, or from one coprocessor version",
        ),
        ("host_scale", claim.host_scale, "needs 10 results from the host, and 100 from the version"),
    ] {
        let text = scale.map_or(format!("none: {absent}"), |scale| format!("times {scale:.6}"));
        let never_scaled = matches!(
            basis,
            CreditBasis::RunTimes | CreditBasis::OwnClaim | CreditBasis::CappedByEvidence | CreditBasis::Trickle
        );
        if scale.is_none() && never_scaled {
            continue;
        }
        steps.push(step(name, scale.unwrap_or(1.0), text));
    }
    let limit_text = claim.limit.map(|limit| match limit {
        ClaimLimit::Unknown => "the task's estimate, since too little is known of the volunteer's own program",
        ClaimLimit::Unproven => {
            "10 times the task's estimate, since the host has too few statistics; if honest hosts reach this limit, raise --fpops"
        }
        ClaimLimit::Bound => "the task's --fpops-bound",
        ClaimLimit::Unusual => "10 times the usual claim, since the task has no --fpops-bound",
        ClaimLimit::TimeSinceSent => "for the time since it was sent that had not yet earned credit",
    });
    steps.push(match limit_text {
        Some(limit_text) => cap("claim_limit", claim.credit, format!("{:.6}: {limit_text}", claim.credit)),
        None => step("claim", claim.credit, format!("{:.6}", claim.credit)),
    });
    steps
}
