//! The form that submits a batch, or previews it.

use super::task::command_line;
use super::{limits, submission};
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult, redirect, refusal, require, sentence};
use crate::http::site::uploads::UploadedFiles;
use crate::http::site::view::form::Form;
use crate::http::site::view::format::format_count;
use crate::http::site::view::message::{label_of, message};
use crate::http::site::view::{cells, definition_list, link};
use crate::http::submit_thread::on_submit_thread;
use maud::{Markup, html};
use muster_model::App;
use muster_project::accounts::random_key;
use muster_project::error::{Context, Result};
use muster_project::files::Hasher;
use muster_project::operations::{self, Forecast, SubmitRequest};
use muster_protocol::text::counted;
use tokio_util::sync::CancellationToken;

const MAX_NAMES_SHOWN: usize = 5;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    form_page(&web, Markup::default()).await
}

pub(crate) async fn submit(web: WebRequest) -> PageResult {
    let is_allowed = allowed_apps(&web).await?.iter().any(|app| app.name == web.form.text("app"));
    require(is_allowed, "Choose an `app` from the list. Your account may use no others.")?;
    let submitter = web.submitter()?.clone();
    let project = web.project().clone();
    let form = web.form.clone();
    let submitting = async move {
        let (submission, warnings) = submission::read(&project, &form).await?;
        // The key covers the content too, so a form that is changed and sent again makes a batch of its own.
        let mut content = Hasher::default();
        serde_json::to_writer(&mut content, &(form.text("key"), &submission))?;
        let request = SubmitRequest {
            submissions: vec![submission],
            dry_run: form.has("preview"),
            allow_infeasible: form.has("allow_infeasible"),
            key: Some(format!("portal {}", content.into_sha256())),
        };
        let mut forecasts =
            operations::submit(&project, &submitter, &request, &CancellationToken::new(), &|_, _| {}).await?;
        let mut forecast = forecasts.pop().context("the submission has no forecast")?;
        forecast.warnings.splice(..0, warnings);
        Result::Ok(forecast)
    };
    let forecast = on_submit_thread(submitting).await?.map_err(refusal)?;
    match forecast.batch {
        None => form_page(&web, preview(&forecast)).await,
        Some(id) if forecast.warnings.is_empty() => redirect(format!("portal/batches/{id}?done=submitted")),
        Some(id) => {
            let next = link(&web, format_args!("portal/batches/{id}"), "Follow the batch");
            response::page(format!("Batch {id} is submitted"), html! { (warnings(&forecast)) p { (next) } })
        }
    }
}

async fn allowed_apps(web: &WebRequest) -> PageResult<Vec<App>> {
    let mut session = web.read().await?;
    let Some(account) = session.account_of(web.submitter()?.id).await? else { return Ok(Vec::new()) };
    let is_allowed =
        |app: &App| !app.settings.deprecated && account.apps.as_ref().is_none_or(|ids| ids.contains(&app.id));
    Ok(session.apps().await?.into_values().filter(is_allowed).collect())
}

fn warnings(forecast: &Forecast) -> Markup {
    html! { @for warning in &forecast.warnings { p.note.busy { (message(&sentence(warning))) } } }
}

fn preview(forecast: &Forecast) -> Markup {
    let example = &forecast.example;
    let is_checked = forecast.feasibility.status != "unchecked";
    let facts = cells![
        format_count(forecast.tasks),
        html! { @if !example.arguments.is_empty() { code { (command_line(&example.arguments)) } } },
        example.inputs.join(", "),
        if example.outputs.is_empty() { "nothing".into() } else { example.outputs.join(", ") },
        if is_checked { format_count(forecast.feasibility.matching_hosts) } else { String::new() },
    ];
    let names = ["Tasks", "First task's arguments", "Its folder holds", "It returns", "Computers that fit"];
    html! {
        @if let Some(refusal) = &forecast.refusal { p.note.bad role="alert" { (message(&sentence(refusal))) } }
        (warnings(forecast))
        section.card role="status" { h2 { "Preview: nothing is submitted yet" } (definition_list(names, facts)) }
    }
}

async fn form_page(web: &WebRequest, preview: Markup) -> PageResult {
    let apps = allowed_apps(web).await?;
    if apps.is_empty() {
        let advice = "There is no application that you may use. Ask the project's admin to add your program.";
        return response::page("New batch", html! { p.empty { (advice) } });
    }
    let option = |app: &App| {
        let title = app.settings.title.as_ref().map_or(String::new(), |title| format!(" ({title})"));
        (app.name.clone(), format!("{}{title}", app.name))
    };
    let form = Form::new(web, "submit").with_files();
    let key = if web.form.has("key") { web.form.text("key").into() } else { random_key() };
    let fields = html! {
        input type="hidden" name="key" value=(key);
        section.card {
            div.fields {
                (form.select("app", label_of("app"), &Vec::from_iter(apps.iter().map(option)), ""))
                (form.optional_text("name", label_of("name"), ""))
            }
            @if !web.config.site.sign_up.closed {
                p.soft { "Anyone can join this project, and then gets your files and arguments. Submit nothing secret." }
            }
        }
        section.card { h2 { "Which tasks there are" } (task_fields(web, &form)) }
        section.card { h2 { "What each task gets" } (input_fields(web, &form)) }
        section.card { h2 { "What each task returns" } (output_fields(web, &form)) }
        section.card { h2 { "What each task needs" } (limit_fields(web, &form)) }
    };
    // The Enter key presses the first button, which should not be the one that submits.
    let buttons = html! { div.actions { button.quiet name="preview" value="1" { "Preview" } button { "Submit" } } };
    response::page("New batch", html! { div.sheet { (preview) (form.with_button(buttons, fields)) } })
}

fn task_fields(web: &WebRequest, form: &Form<'_>) -> Markup {
    let commas = submission::COMMAS.map(|(value, label, _)| (value.into(), label.into()));
    let each_options = html! {
        (form.hinted_text("each_name", "Every task gets its file under this name, such as in.pdb. Default: the file's own name.", ""))
        (form.hinted_text("each_column", "With this column of the table, each row gets the file that its cell names.", ""))
    };
    let table_options = html! {
        (form.select("commas", label_of("commas"), &commas, ""))
        (form.checkbox("allow_empty_cells", label_of("allow_empty_cells"), false))
    };
    let params_hint =
        html! { "One on each line, such as " code { "kelvin=280,300,320" } " or " code { "seed=1..100" } "." };
    html! {
        p.soft { "Fill in one or more of these. There is a task for every combination." }
        (files(web, form, "each", "Choose many files at once. Each becomes a task.", true))
        (folded(web, "Options for these files", &["each_name", "each_column"], each_options))
        (files(web, form, "table", "A CSV file. Its first row names the columns, and each further row becomes a task.", false))
        (folded(web, "Options for the table", &["commas", "allow_empty_cells"], table_options))
        (form.hinted_lines("params", params_hint))
        div.fields { (form.hinted_text("tasks", "Instead of all the above. Default: 1.", "")) }
    }
}

fn input_fields(web: &WebRequest, form: &Form<'_>) -> Markup {
    let hint = html! {
        "As on a command line, such as " code { "--heat {kelvin} {input}" } ". " code { "{kelvin}" } " stands for a column or a parameter, "
        code { "{input}" } " for the task's own file, and " code { "{}" } " for its number."
    };
    html! {
        (files(web, form, "inputs", "Every task finds these in its folder.", true))
        (form.hinted_lines("arguments", hint))
    }
}

fn output_fields(web: &WebRequest, form: &Form<'_>) -> Markup {
    let hint = html! {
        "One on each line: a file that the program writes, a folder such as " code { "results/" } ", or a pattern such as " code { "*.dat" } "."
    };
    let options = html! {
        (form.hinted_lines("optional", "Those of the outputs that a task does not have to write."))
        (form.hinted_lines("no_validate", "Those that may differ between computers, such as a log."))
    };
    html! {
        (form.hinted_lines("outputs", hint))
        (form.hinted_text("stdout", "A file name, such as out.txt, if the program prints its results.", ""))
        (folded(web, "Options for the outputs", &["optional", "no_validate"], options))
    }
}

fn limit_fields(web: &WebRequest, form: &Form<'_>) -> Markup {
    let is_open = limits::is_any_given(&web.form) || !web.form.text("quorum").is_empty();
    html! {
        details open[is_open] {
            summary { "Time, memory and other limits" }
            div.fields { (limits::submit_fields(form)) (form.hinted_text("quorum", "Default: the application's.", "")) }
        }
        (form.checkbox("allow_infeasible", label_of("allow_infeasible"), false))
    }
}

/// Folds rare fields away, unless one of them is filled in.
fn folded(web: &WebRequest, opener: &str, fields: &[&str], content: Markup) -> Markup {
    html! { details open[fields.iter().any(|field| !web.form.text(field).is_empty())] { summary { (opener) } (content) } }
}

/// Renders a file chooser. A browser cannot choose files again, so a check box carries those that it has sent.
fn files(web: &WebRequest, form: &Form<'_>, field: &str, hint: &str, is_multiple: bool) -> Markup {
    let kept = if is_multiple { UploadedFiles::of(&web.form, field) } else { UploadedFiles::last_of(&web.form, field) };
    let names = Vec::from_iter(kept.0.keys().take(MAX_NAMES_SHOWN).map(String::as_str)).join(", ");
    let kept = html! {
        @if !kept.0.is_empty() {
            label.check {
                input type="checkbox" name=(field) value=(kept) checked;
                span { "Keep " (counted(kept.0.len() as u64, "uploaded file")) ": " (names) @if kept.0.len() > MAX_NAMES_SHOWN { " and more" } }
            }
        }
    };
    form.hinted_files(field, hint, is_multiple, kept)
}
