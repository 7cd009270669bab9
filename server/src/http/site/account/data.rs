//! Streams everything that the project stores about a volunteer as one JSON document.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageError, PageResponse, PageResult};
use crate::http::site::view::chart::Period;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use muster_db::{CreditHolder, HostListing, HostOrder, KnownHost, RankPosition, SentPosition};
use muster_project::error::ProjectError;
use muster_project::utc;
use muster_protocol::names::instance_name;
use muster_protocol::{HostId, Time};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const INSTANCES_PER_PAGE: usize = 50;

struct DataDownload {
    web: WebRequest,
    sender: mpsc::Sender<muster_project::error::Result<String>>,
}

pub(crate) async fn download(web: WebRequest) -> PageResult {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let download = DataDownload { web, sender };
        if let Err(PageError::Failed(error)) = download.write_all().await {
            tracing::warn!(error = %format_args!("{error:#}"), "a download of a user's data broke off");
            // The error aborts the response, which tells the browser that the download is incomplete.
            let _ = download.sender.send(Err(error)).await;
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"my-data.json\""),
    ];
    let body = Body::from_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(PageResponse::Other((headers, body).into_response()))
}

impl DataDownload {
    async fn put(&self, text: impl Into<String>) -> PageResult<()> {
        Ok(self.sender.send(Ok(text.into())).await.map_err(|_| ProjectError::internal("the client disconnected"))?)
    }

    async fn write_all(&self) -> PageResult<()> {
        let web = &self.web;
        let user = self.web.user()?;
        let days = Period::YEAR.starts(web.now);
        let earned = web.read().await?.daily_credit(CreditHolder::User, user.id.0, &days).await?;
        let earned =
            days.iter().zip(earned).filter(|&(_, amount)| amount > 0.0).map(|(day, amount)| (utc(*day, "%F"), amount));
        let account = json!({
            "id": user.id,
            "name": user.name,
            "email": user.email,
            "cross_project_id": user.public_id(),
            "team": user.team.as_ref().map(|team| &team.name),
            "created": timestamp(user.created_at),
            "settings": user.settings,
            "total_credit": user.credit.total,
            "credit_by_day": earned.collect::<Value>(),
        });
        self.put(format!("{{\"account\": {account:#},\n\"computers\": [")).await?;
        // Read all the ids at once. Hosts are ordered by last contact, which can change during the download.
        let hosts = web.read().await?.hosts_in_order(HostOrder::OfUser(user.id), RankPosition::TOP, usize::MAX).await?;
        let mut hosts: Vec<_> = hosts.iter().map(|position| HostId(position.id)).collect();
        hosts.sort();
        for (index, &host) in hosts.iter().enumerate() {
            let listing = web.read().await?.host_listings(&[host]).await?.pop();
            let computer = json!(listing.map(host_json));
            self.put(format!("{}\n{{\"computer\": {computer:#},\n\"tasks\": [", comma(index))).await?;
            self.write_tasks(host).await?;
            self.put("]}").await?;
        }
        self.put("]}\n").await
    }

    async fn write_tasks(&self, host: HostId) -> PageResult<()> {
        let mut before = SentPosition::LATEST;
        let mut written = 0;
        loop {
            let mut session = self.web.read().await?;
            let sent = session.sent_to_host(host, before, INSTANCES_PER_PAGE).await?;
            let Some(&last) = sent.last() else { return Ok(()) };
            let keys: Vec<_> = sent.iter().map(|sending| sending.instance).collect();
            let listings = session.instance_listings(&keys).await?;
            let mut logs = session.logs_of(&keys).await?;
            drop(session);
            for instance in listings {
                let task = json!({
                    "name": instance_name(&instance.job_name, instance.key.number),
                    "state": instance.state.name(),
                    "sent": instance.sent_at.map(timestamp),
                    "returned": instance.returned_at.map(timestamp),
                    "seconds": instance.elapsed_seconds,
                    "exit_status": instance.exit_status,
                    "credit": instance.credit,
                    "stderr": logs.remove(&instance.key),
                });
                self.put(format!("{}\n{task}", comma(written))).await?;
                written += 1;
            }
            before = last;
        }
    }
}

fn host_json(HostListing { known: KnownHost { host, profile, state }, refusal, errors, .. }: HostListing) -> Value {
    json!({
        "id": host.id,
        "created": timestamp(host.created_at),
        "last_contact": timestamp(host.contacted_at),
        "total_credit": host.credit.total,
        "errors": errors,
        "settings": host.settings,
        "computer_digest": host.fingerprint.origin.computer.map(|digest| format!("{digest:015x}")),
        "network_digest": host.fingerprint.origin.network.map(|digest| format!("{digest:015x}")),
        "profile": profile,
        "situation": state,
        "last_refusal": refusal.map(|(at, reasons)| json!({"at": timestamp(at), "reasons": reasons})),
    })
}

fn timestamp(time: Time) -> String {
    utc(time, "%FT%TZ")
}

fn comma(written: usize) -> &'static str {
    if written == 0 { "" } else { "," }
}
