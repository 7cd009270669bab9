//! The admin page that shows the fair-share tree: the submitters, and the banks that group them.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::cells;
use crate::http::site::view::format::{format_amount, format_count};
use crate::http::site::view::list::{number, page_of, table, text};
use maud::html;
use muster_project::operations::shares;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let (tree, pager) = page_of(&web, shares(web.project()).await?);
    let rows = tree.iter().map(|row| {
        let name = html! {
            @for _ in 0..row.depth { span.indent {} }
            @if let Some(submitter) = &row.submitter { (submitter) } @else { b { (row.bank) "/" } }
        };
        let cores = row.core_hours.map(format_amount).unwrap_or_default();
        let gpus = row.gpu_hours.map(format_amount).unwrap_or_default();
        let limits = html! { @for (name, limit) in &row.limits { small { (name) " " (format_count(*limit)) } } };
        let factor = row.fair_share.map(|factor| format!("{factor:.3}")).unwrap_or_default();
        let running = row.running_jobs.map(format_count).unwrap_or_default();
        cells![name, format_count(row.shares), format_amount(row.usage), factor, cores, gpus, running, limits]
    });
    let [cores, gpus, running] = ["Core-hours", "GPU-hours", "Running"].map(|name| number(name).minor());
    let columns = [
        text("Bank or submitter"),
        number("Shares"),
        number("Usage"),
        number("Factor"),
        cores,
        gpus,
        running,
        text("Limits").minor(),
    ];
    let body = html! {
        (table(columns, rows, "There are no banks.")) (pager)
        p.soft {
            "A submitter with a higher factor is served sooner. Usage is in core-hours and weighted GPU-hours, and decays over time. "
            code { "muster bank" } " and " code { "muster submitter" } " change the tree."
        }
    };
    response::page("Fair share", body)
}
