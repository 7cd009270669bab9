//! A client of a project's API. Every call is safe to repeat, and is retried when the network or the server fails.

use crate::output::{self, without_control_chars};
use crate::progress;
use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_project::files::Hasher;
use muster_project::operations::{FileSource, Forecast, Submission, SubmitRequest};
use muster_protocol::MasterUrl;
use muster_protocol::files::Download;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio_util::io::{ReaderStream, SyncIoBridge};

const RETRY_DELAYS_SECONDS: [u64; 4] = [1, 2, 4, 8];
const ENDLESS_RETRY_DELAY: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONCURRENT_UPLOADS: usize = 4;
const DIGESTS_PER_CALL: usize = 1000;
const PIPE_BYTES: usize = 64 << 10;

pub(crate) struct Remote {
    client: Client,
    api: Url,
    token: String,
    /// Whether a call is retried until it is answered.
    keeps_retrying: AtomicBool,
}

pub(crate) fn client_for(url: &MasterUrl) -> ClientBuilder {
    muster_project::certificate::install_tls();
    let builder = Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must work on a machine that has no certificates.
    if url.as_str().starts_with("https:") { builder } else { builder.tls_certs_only([]) }
}

impl Remote {
    pub(crate) fn new(url: &MasterUrl) -> Result<Remote> {
        let token = std::env::var("MUSTER_TOKEN").unwrap_or_default().trim().to_owned();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            bail!(
                "--server needs your token in MUSTER_TOKEN; the project's admin makes one with `muster token create --submitter NAME`"
            );
        }
        let is_exposed = url.loopback().is_none() && !url.as_str().starts_with("https:");
        output::warn(is_exposed.then_some("the token is sent unencrypted; use an https address"));
        let builder = if url.loopback().is_some() { client_for(url).no_proxy() } else { client_for(url) };
        Ok(Remote { client: builder.build()?, api: url.join("api/v1/").parse()?, token, keeps_retrying: false.into() })
    }

    pub(crate) fn keep_retrying(&self) {
        self.keeps_retrying.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.get_with(route, Vec::new()).await
    }

    /// Adds each pair to the route's query.
    pub(crate) async fn get_with<T: DeserializeOwned>(&self, route: &str, pairs: Vec<(&str, String)>) -> Result<T> {
        let mut url = self.api.join(route)?;
        for (key, value) in pairs {
            url.query_pairs_mut().append_pair(key, &value);
        }
        self.call(async || Ok(self.client.get(url.clone())), Response::json, None).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.send(Method::POST, route, body).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let url = self.api.join(route)?;
        self.call(async || Ok(self.client.request(method.clone(), url.clone()).json(body)), Response::json, None).await
    }

    pub(crate) async fn download(&self, folder: &str, name: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let mut url = self.api.join(folder)?;
        url.path_segments_mut().map_err(|()| anyhow!("{} takes no path", self.api))?.push(name);
        self.call(
            async || Ok(self.client.get(url.clone())),
            async |response| Ok(response.bytes_stream().err_into().boxed()),
            None,
        )
        .await
    }

    /// Uploads the inputs that the project lacks, normally after a dry run has accepted the request, and submits it.
    pub(crate) async fn submit(&self, request: &mut SubmitRequest) -> Result<Vec<Forecast>> {
        let mut sources = BTreeMap::new();
        let mut sizes = BTreeMap::new();
        let mut digests = HashMap::new();
        request.submissions.iter().try_for_each(Submission::check_inputs)?;
        for file in request.submissions.iter_mut().flat_map(Submission::files_mut) {
            let sha256 = match digests.entry(file.source.key()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(entry) => {
                    let Download { sha256, size, .. } =
                        Hasher::of(file.source.open_stream().await?).await?.into_download("");
                    sizes.insert(sha256.clone(), size);
                    entry.insert(sha256)
                }
            };
            let stored = file.source.stored_as(sha256.clone());
            sources.insert(sha256.clone(), std::mem::replace(&mut file.source, stored));
        }
        let mut missing = Vec::<String>::new();
        if !request.dry_run {
            for digests in Vec::from_iter(sources.keys()).chunks(DIGESTS_PER_CALL) {
                missing.extend(self.post::<Vec<String>>("files/missing", &digests).await?);
            }
        }
        // Skip the dry run if the submitter gave a key: the batch may exist already, and a dry run could refuse it now.
        if !missing.is_empty() && request.key.is_none() {
            request.dry_run = true;
            let forecasts: Vec<Forecast> = self.post_submission(request, None).await?;
            if let Some(refusal) = forecasts.into_iter().find_map(|forecast| forecast.refusal) {
                bail!(refusal);
            }
            request.dry_run = false;
        }
        if !missing.is_empty() {
            let bytes: u64 = missing.iter().filter_map(|sha256| sizes.get(sha256)).sum();
            self.post::<Vec<String>>(&format!("files/missing?upload_bytes={bytes}"), &Vec::<String>::new()).await?;
        }
        let bar = progress::bar("Uploading", missing.len() as u64);
        let uploads = missing.iter().filter_map(|sha256| Some(self.upload(sha256, sources.get(sha256)?)));
        let uploads = stream::iter(uploads).buffer_unordered(MAX_CONCURRENT_UPLOADS);
        uploads.inspect(|_| bar.inc(1)).try_collect::<()>().await?;
        drop(bar);
        let key = request.key.get_or_insert_with(|| format!("{:032x}", rand::random::<u128>())).clone();
        let advice = format!("the batch may have been made; to make it only once, run this again with --key {key}");
        self.post_submission(request, (!request.dry_run).then_some(&advice)).await
    }

    async fn post_submission(&self, request: &SubmitRequest, advice: Option<&str>) -> Result<Vec<Forecast>> {
        let url = self.api.join("batches")?;
        let post = async || {
            Ok(self
                .client
                .post(url.clone())
                .header(CONTENT_TYPE, "application/json")
                .body(json_stream(request.clone())))
        };
        self.call(post, Response::json, advice).await
    }

    async fn upload(&self, sha256: &str, source: &FileSource) -> Result<()> {
        let url = self.api.join(&format!("files/{sha256}"))?;
        let request =
            async || Ok(self.client.put(url.clone()).body(reqwest::Body::wrap_stream(source.open_stream().await?)));
        self.call(request, Response::json, None)
            .await
            .with_context(|| format!("cannot upload {}", source.origin().unwrap_or_default()))
    }

    /// Makes a call, with retries. If none of them is answered, the error begins with `advice`.
    async fn call<T>(
        &self,
        request: impl AsyncFn() -> Result<RequestBuilder>,
        read: impl AsyncFn(Response) -> reqwest::Result<T>,
        advice: Option<&str>,
    ) -> Result<T> {
        let mut delays = RETRY_DELAYS_SECONDS.into_iter();
        let mut has_warned = false;
        loop {
            let error = match request().await?.bearer_auth(&self.token).send().await {
                Ok(response) if response.status().is_success() => match read(response).await {
                    Ok(value) => return Ok(value),
                    Err(error) => anyhow!(error.without_url()),
                },
                // A 500 with a fault id is the server's way of saying that a retry will not help.
                Ok(response) if response.status() == 500 && response.headers().contains_key("muster-fault") => {
                    return Err(self.read_error(response).await);
                }
                Ok(response) if is_retryable(response.status()) => self.read_error(response).await,
                Ok(response) => return Err(self.read_error(response).await),
                Err(error) => anyhow!(error.without_url()),
            };
            let Some(delay) = delays.next() else {
                if self.keeps_retrying.load(Ordering::Relaxed) {
                    output::warn(
                        (!has_warned).then(|| format!("{} does not respond; waiting until it does", self.api)),
                    );
                    has_warned = true;
                    tokio::time::sleep(ENDLESS_RETRY_DELAY).await;
                    continue;
                }
                let advice = advice.map(|advice| format!("{advice}: ")).unwrap_or_default();
                return Err(error.context(format!("{advice}{} does not respond", self.api)));
            };
            output::warn([format!("{}; trying again in {delay} s", error.root_cause())]);
            tokio::time::sleep(Duration::from_secs(delay)).await;
        }
    }

    async fn read_error(&self, response: Response) -> anyhow::Error {
        let status = response.status();
        match response.json().await {
            Ok(ErrorReply { error }) => anyhow!(without_control_chars(&error)),
            Err(_) => anyhow!(
                "{} answers {status}; give --server the project's address, the one that volunteers attach to",
                self.api
            ),
        }
    }
}

/// Returns a body that is serialized while it is sent. The JSON of a table is several times as large as the table.
fn json_stream(request: SubmitRequest) -> reqwest::Body {
    let (reader, writer) = tokio::io::duplex(PIPE_BYTES);
    let mut writer = BufWriter::new(SyncIoBridge::new(writer));
    // Writing fails only once the call has ended, and the call reports why.
    tokio::task::spawn_blocking(move || serde_json::to_writer(&mut writer, &request).map(|()| writer.flush()));
    reqwest::Body::wrap_stream(ReaderStream::with_capacity(reader, PIPE_BYTES))
}

#[derive(Deserialize)]
struct ErrorReply {
    error: String,
}

/// Whether a call that got `status` is worth retrying. A full disk will not clear in the few seconds that retries last.
fn is_retryable(status: StatusCode) -> bool {
    status.is_server_error() && status != StatusCode::INSUFFICIENT_STORAGE
}
