//! A built-in volunteer. Like a stock client it talks to the project only over HTTP, but it has the demo's app compiled
//! in.

use anyhow::{Context, Result, anyhow, ensure};
use muster_protocol::xml::{Document, XmlElement, XmlWriter};
use muster_protocol::{MasterUrl, md5_hex};
use muster_wrapper::WrapperConfig;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// The name of the volunteer whose every count is one too high.
pub(super) const DISHONEST_VOLUNTEER: &str = "pinocchio";
/// The state in which a client reports an instance whose outputs are uploaded.
const FILES_UPLOADED: i32 = 5;
const INSTANCES_PER_REQUEST: u32 = 2;
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Volunteer {
    http: reqwest::Client,
    scheduler: String,
    name: &'static str,
    key: String,
    host_id: i64,
    sequence: i64,
    instances: Vec<ReceivedInstance>,
    /// The name and run time of each instance that has not been reported yet.
    finished: Vec<(String, Duration)>,
}

struct ReceivedInstance {
    name: String,
    arguments: Vec<String>,
    output: String,
    certificate: String,
    upload_url: String,
}

impl Volunteer {
    pub(super) async fn sign_up(url: &MasterUrl, name: &'static str) -> Result<Volunteer> {
        let http = crate::remote::client_for(url).no_proxy().build()?;
        let get = async |url: String| http.get(url).send().await?.error_for_status()?.bytes().await;
        let page = get(url.to_string()).await?;
        let scheduler = Document::read(&page, "scheduler")?.root().text().into_owned();
        let hash = md5_hex(format!("{:?}{name}", Instant::now()));
        let query = format!("create_account.php?email_addr={name}%40example.org&user_name={name}&passwd_hash={hash}");
        let key = Document::read(&get(url.join(&query)).await?, "account_out")?.root().string("authenticator");
        Ok(Volunteer { http, scheduler, name, key, host_id: 0, sequence: 0, instances: vec![], finished: vec![] })
    }

    pub(super) async fn work_until(&mut self, done: &CancellationToken) -> Result<()> {
        while !done.is_cancelled() {
            self.work_through_queue().await?;
            tokio::time::sleep(IDLE_POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Computes and reports instances until the project has no more work for this volunteer.
    pub(super) async fn work_through_queue(&mut self) -> Result<()> {
        loop {
            for task in std::mem::take(&mut self.instances) {
                self.compute(task).await?;
            }
            self.contact_scheduler().await?;
            if self.instances.is_empty() {
                return Ok(());
            }
        }
    }

    /// Makes a scheduler request that reports the finished instances and asks for more.
    pub(super) async fn contact_scheduler(&mut self) -> Result<()> {
        let reply = self.post(&self.scheduler, self.request()?).await?;
        let reply = Document::read(&reply, "scheduler_reply")?;
        let reply = reply.root();
        ensure!(reply.child("userid").is_some(), "{} was refused: {}", self.name, reply.string("message"));
        self.sequence += 1;
        if let id @ 1.. = reply.integer("hostid") {
            self.host_id = id;
            self.sequence = 0;
        }
        self.finished.retain(|(name, _)| !reply.all("result_ack").any(|ack| ack.string("name") == *name));
        let tasks = reply.all("result").map(|result| read_instance(reply, result));
        self.instances = tasks.collect::<Option<_>>().context("a task in the reply is incomplete")?;
        Ok(())
    }

    fn request(&self) -> Result<String> {
        let platform = super::work::platform()?;
        Ok(XmlWriter::document("scheduler_request", |xml| {
            xml.leaf("authenticator", &self.key).leaf("hostid", self.host_id).leaf("rpc_seqno", self.sequence);
            xml.leaf("platform_name", platform)
                .leaf("cpu_req_secs", 0)
                .leaf("cpu_req_instances", INSTANCES_PER_REQUEST);
            xml.element("time_stats", |xml| _ = xml.leaf("on_frac", 1).leaf("active_frac", 1));
            xml.element("host_info", |xml| {
                xml.leaf("domain_name", self.name)
                    .leaf("host_cpid", md5_hex(self.name))
                    .leaf("p_ncpus", INSTANCES_PER_REQUEST);
                xml.leaf("p_vendor", "any").leaf("os_name", std::env::consts::OS);
                xml.leaf("p_fpops", 4e9).leaf("m_nbytes", 4e9).leaf("d_free", 1e11);
            });
            for (name, elapsed) in &self.finished {
                xml.element("result", |xml| {
                    xml.leaf("name", name).leaf("state", FILES_UPLOADED);
                    xml.leaf("final_elapsed_time", elapsed.as_secs_f64());
                });
            }
        }))
    }

    async fn compute(&mut self, task: ReceivedInstance) -> Result<()> {
        let started = Instant::now();
        let count = tokio::task::spawn_blocking(move || muster_primes::answer(&task.arguments)).await?;
        let overcount = u64::from(self.name == DISHONEST_VOLUNTEER);
        let output = format!("{}\n", count.map_err(|error| anyhow!(error))? + overcount);
        let elapsed = started.elapsed();
        let header = XmlWriter::document("file_info", |xml| {
            xml.leaf("name", &task.output).block("xml_signature", &task.certificate);
        });
        let upload = format!(
            "<data_server_request>\n<file_upload>\n{header}<nbytes>{}</nbytes>\n<md5_cksum>{}</md5_cksum>\n\
             <offset>0</offset>\n<data>\n{output}",
            output.len(),
            md5_hex(&output)
        );
        let reply = self.post(&task.upload_url, upload).await?;
        let reply = Document::read(&reply, "data_server_reply")?;
        ensure!(reply.root().integer("status") == 0, "an upload failed: {}", reply.root().string("message"));
        self.finished.push((task.name, elapsed));
        Ok(())
    }

    async fn post(&self, url: &str, body: String) -> Result<Vec<u8>> {
        Ok(self.http.post(url).body(body).send().await?.error_for_status()?.bytes().await?.into())
    }
}

fn read_instance(reply: XmlElement<'_>, result: XmlElement<'_>) -> Option<ReceivedInstance> {
    let named = |kind, name: String| reply.all(kind).find(|element| element.string("name") == name);
    let command_line = named("workunit", result.string("wu_name"))?.string("command_line");
    let output = named("file_info", result.child("file_ref")?.string("file_name"))?;
    Some(ReceivedInstance {
        name: result.string("name"),
        arguments: WrapperConfig::from_args(command_line.split_whitespace().map(String::from))?.arguments,
        output: output.string("name"),
        certificate: output.string("xml_signature"),
        upload_url: output.string("upload_url"),
    })
}
