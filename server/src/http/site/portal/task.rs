//! A batch's tasks: the list of them, and the page of one. What volunteers returned is shown only as escaped text.

use super::own_batch;
use crate::http::site::batch_view::state_badge;
use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{self, PageError, PageResult};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use crate::http::site::view::message::message;
use crate::http::site::view::{cells, choice_tabs, definition_list, link};
use maud::{Markup, html};
use muster_db::Batch;
use muster_project::operations::{self, FetchedOutput, FetchedTask, TaskRun, run_time_text};
use muster_protocol::text::shell_word;
use muster_protocol::units::size_text;
use muster_protocol::xml::shorten;

const MAX_SUMMARY_BYTES: usize = 120;

pub(crate) async fn list(web: WebRequest) -> PageResult {
    let batch = own_batch(&web).await?;
    let (failed_only, views) = choice_tabs(&web, "show", &[("all", "All", false), ("failed", "Failed", true)]);
    let from = web.query.parsed("after").unwrap_or(0);
    let mut listed = web.read().await?.job_ids_by_task(batch.id, failed_only, from, FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut listed, |&(task, _)| task + 1);
    let numbers = Vec::from_iter(listed.iter().map(|&(task, _)| task));
    let tasks = operations::find_tasks(web.project(), batch.id, &numbers).await?;
    let rows = tasks.iter().map(|task| {
        let route = format!("portal/batches/{}/tasks/{}", batch.id, task.task);
        let run_time = task.run.run_seconds.map(run_time_text).unwrap_or_default();
        let given = html! { bdi.roomy { (shorten(&summary(task), MAX_SUMMARY_BYTES)) } };
        cells![
            link(&web, route, html! { span.unbroken { "Task " (task.task) } }),
            given,
            state_badge(&task.state),
            run_time
        ]
    });
    let columns = [text("Task"), text("Given"), text("State"), number("Run time").minor()];
    let if_empty = if failed_only { "No task has failed." } else { "There are no tasks, or they have been purged." };
    let body = html! { p { (back_link(&web, &batch)) } (views) (table(columns, rows, if_empty)) (pager) };
    response::page(format!("Tasks of batch {}", batch.id), body)
}

/// Says what sets the task apart: its file and its cells, or else its arguments.
fn summary(task: &FetchedTask) -> String {
    let parts = Vec::from_iter(task.input.iter().cloned().chain(cell_texts(task)));
    if parts.is_empty() { command_line(&task.arguments) } else { parts.join(", ") }
}

fn cell_texts(task: &FetchedTask) -> impl Iterator<Item = String> {
    task.cells.iter().map(|(column, cell)| format!("{column} = {cell}"))
}

pub(super) fn command_line(arguments: &[String]) -> String {
    Vec::from_iter(arguments.iter().map(|word| shell_word(word))).join(" ")
}

fn back_link(web: &WebRequest, batch: &Batch) -> Markup {
    link(web, format_args!("portal/batches/{}", batch.id), format!("← Batch {}", batch.id))
}

/// Returns the task that the route names, with its stderr.
pub(super) async fn own_task(web: &WebRequest) -> PageResult<(Batch, FetchedTask)> {
    let batch = own_batch(web).await?;
    let number = web.inner_parameter.parse::<u32>().map_err(|_| PageError::NotFound)?;
    let task = operations::find_task(web.project(), batch.id, number.into()).await?;
    Ok((batch, task))
}

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let (batch, task) = own_task(&web).await?;
    let TaskRun { version, platform, host, run_seconds, cpu_seconds, peak_memory } = &task.run;
    let names =
        ["State", "Its file", "Values", "Arguments", "Version", "Computer", "Run time", "CPU time", "Peak memory"];
    let facts = cells![
        state_badge(&task.state),
        task.input.as_deref().unwrap_or_default(),
        Vec::from_iter(cell_texts(&task)).join(", "),
        html! { @if !task.arguments.is_empty() { code { (command_line(&task.arguments)) } } },
        html! { @if let (Some(version), Some(platform)) = (version, platform) { (version) " for " (platform) } },
        host.map(|host| format!("Host {host}")).unwrap_or_default(),
        run_seconds.map(run_time_text).unwrap_or_default(),
        cpu_seconds.map(run_time_text).unwrap_or_default(),
        peak_memory.map(size_text).unwrap_or_default(),
    ];
    let body = html! {
        p { (back_link(&web, &batch)) }
        @if let Some(cause) = task.failure.as_deref().and_then(|failure| failure.lines().next()) { p.note.bad { (message(cause)) } }
        div.card { (definition_list(names, facts)) }
        @if !task.outputs.is_empty() { h2 { "Outputs" } (output_table(&web, &task.outputs)) }
        @if !task.differing_outputs.is_empty() { h2 { "Answers that disagree" } (output_table(&web, &task.differing_outputs)) }
        @if let Some(stderr) = task.stderr.as_ref().filter(|stderr| !stderr.is_empty()) { h2 { "Standard error" } pre tabindex="0" { (stderr) } }
    };
    response::page(format!("Task {} of batch {}", task.task, batch.id), body)
}

fn output_table(web: &WebRequest, outputs: &[FetchedOutput]) -> Markup {
    let rows = outputs.iter().map(|output| {
        let instance = output.instance.map_or(String::new(), |instance| format!("&instance={instance}"));
        let route = format!("{}/output?name={}{instance}", web.route, url_encode(&output.name));
        let name = html! {
            @if output.deleted || output.stored.is_none() { (output.name) " (deleted)" } @else { (link(web, route, &output.name)) }
            @if let Some(instance) = output.instance { small { "from attempt " (instance) } }
            @if output.packed { small { "as a gzipped tar file" } }
        };
        cells![name, size_text(output.size)]
    });
    table([text("Download"), number("Size")], rows, "")
}
