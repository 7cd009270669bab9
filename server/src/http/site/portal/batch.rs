//! A submitter's page for one batch.

use super::{actions, own_batch};
use crate::http::site::batch_view::{BatchReport, cancel_form, title};
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResponse, PageResult};
use crate::http::site::view::link;
use maud::html;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let batch = own_batch(&web).await?;
    let report = BatchReport::read(&web, web.submitter()?, &batch).await?;
    let is_following = web.query.has("follow") && report.is_running() && web.posted_form().is_empty();
    let route = &web.route;
    let has_results = batch.validated > 0 || !report.details.failures.is_empty();
    let actions = html! {
        div.actions {
            @if has_results && !batch.retired { a.button href=(web.path_to(format_args!("{route}/outputs.zip"))) { "Download outputs" } }
            (actions::pause_form(&web, &batch, &report))
            (link(&web, format_args!("{route}/tasks"), "See each task"))
            @if is_following { (link(&web, route, "Stop refreshing")) }
            @else if report.is_running() { (link(&web, format_args!("{route}?follow"), "Keep refreshing this page")) }
        }
        (cancel_form(&web, &batch))
        (actions::retire_form(&web, &batch, &report))
    };
    let body = html! {
        (report.overview(&web, actions))
        (report.failures())
        (actions::retry_form(&web, &batch, &report))
        (report.run_times())
    };
    if is_following {
        Ok(PageResponse::RefreshingPage { title: title(&batch), body })
    } else {
        response::page(title(&batch), body)
    }
}
