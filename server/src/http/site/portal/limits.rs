//! The fields for a task's limits, which the forms for submitting and for retrying share.

use crate::http::site::request::Fields;
use crate::http::site::view::form::Form;
use maud::{Markup, html};
use muster_project::error::ProjectError::Invalid;
use muster_project::error::Result;
use muster_project::operations::NewLimits;
use muster_protocol::units::{parse_duration, parse_size};
use std::collections::BTreeMap;

/// Each field, with an example and its default.
const LIMITS: [(&str, &str, &str); 8] = [
    ("time_limit", "30m or 2h", "none"),
    ("memory", "500M or 4G", "the application's"),
    ("max_output", "10M or 1G", "100M"),
    ("disk", "2G", "its files and 1GB"),
    ("deadline_seconds", "12h or 3d", "7d"),
    ("cores_per_task", "4", "the application's"),
    ("gpus_per_task", "1", "the application's"),
    ("fpops", "6e10 for a minute's work", "an hour's"),
];

pub(super) fn submit_fields(form: &Form<'_>) -> Markup {
    html! {
        @for (field, example, default) in LIMITS { (form.hinted_text(field, format!("Such as {example}. Default: {default}."), "")) }
    }
}

/// Renders the fields that have an `advised` value, which is filled in, and then the others.
pub(super) fn retry_fields(form: &Form<'_>, advised: &BTreeMap<&str, &str>) -> [Markup; 2] {
    let others = LIMITS.iter().filter(|(field, ..)| !advised.contains_key(field));
    [
        html! { @for (field, value) in advised { (form.hinted_text(field, "Raised as the failures advise.", value)) } },
        html! { @for (field, example, _) in others { (form.hinted_text(field, format!("Such as {example}."), "")) } },
    ]
}

pub(super) fn is_any_given(form: &Fields) -> bool {
    LIMITS.iter().any(|(field, ..)| !form.text(field).is_empty())
}

pub(super) fn read(form: &Fields) -> Result<NewLimits> {
    let parse_fpops = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a number, such as 3.6e12"));
    let mut resources = BTreeMap::new();
    for field in ["time_limit", "memory", "cores_per_task", "gpus_per_task"] {
        resources.extend(resource(form, field)?.map(|text| (field.into(), text)));
    }
    Ok(NewLimits {
        max_output: parsed(form, "max_output", parse_size)?,
        disk: parsed(form, "disk", parse_size)?,
        deadline_seconds: parsed(form, "deadline_seconds", parse_duration)?.map(|span| span.as_secs()),
        fpops: parsed(form, "fpops", parse_fpops)?,
        fpops_bound: parsed(form, "fpops_bound", parse_fpops)?,
        resources,
    })
}

/// Returns the checked text of a resource option, or `None` if its field is empty.
pub(super) fn resource(form: &Fields, field: &str) -> Result<Option<String>> {
    parsed(form, field, |text| muster_scheduler::resources::check_option(field, text).map(|()| text.into()))
}

fn parsed<T>(form: &Fields, field: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let given = Some(form.text(field)).filter(|text| !text.is_empty());
    given.map(parse).transpose().map_err(|problem| Invalid(format!("in `{field}`, {problem}")))
}
