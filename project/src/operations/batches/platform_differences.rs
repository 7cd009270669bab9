//! Builds the messages about answers that differ between platforms or devices.

use crate::distinct;
use muster_config::Config;
use muster_model::App;
use muster_protocol::text::counted;
use muster_validator::Job;

/// Names the job's kinds of version, if its answers disagree and no two of them are of the same kind.
pub(super) fn unpaired_kinds(app: &App, config: &Config, job: &Job) -> Option<String> {
    let kinds = app.version_kinds(config).filter(|kinds| kinds.allow_differences(job))?;
    let differing = job.differing_instances();
    if differing.is_empty() || kinds.unpaired_in(job).len() < differing.len() {
        return None;
    }
    let names = distinct(differing.into_iter().map(|instance| app.kind_name(kinds.of(instance))));
    Some(names.join(" and "))
}

/// Says why a job's answers from `kinds` are not accepted, and what would settle it.
pub(super) fn explain(app: &str, kinds: &str) -> String {
    format!(
        "The answers from {kinds} differ by more than line ends and rounding, so only a second computer of the same \
         platform and device can confirm one. Attach such a computer, or say how near is near enough with \
         `muster app set {app} --validator numeric --rtol X`, or with --compare-script for binary files."
    )
}

/// Says what a batch's unverified instances are, if it has any.
pub(super) fn describe_unverified(app: &App, count: u64) -> Option<String> {
    if count == 0 {
        return None;
    }
    let name = |pair: [_; 2]| pair.map(|kind| app.kind_name(Some(kind))).join(" against ");
    let pairs = Vec::from_iter(app.divergences.diverging_pairs().map(name));
    let consequence = if pairs.is_empty() {
        String::new()
    } else {
        format!(
            " The app's answers depend on where it runs ({}), so like computers now check each other. If the answers \
             should be the same, one of the versions is faulty.",
            pairs.join(", ")
        )
    };
    Some(format!(
        "{} differed from the accepted ones as those of another platform or device might, and stayed unverified and \
         unpaid.{consequence}",
        counted(count, "answer")
    ))
}
