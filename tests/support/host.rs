//! A scripted host, for what a stock client would not do or would take minutes over.

use super::http::{self, all, first};
use muster_protocol::md5_hex;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Host {
    pub url: String,
    pub key: String,
    pub name: String,
    pub id: i64,
    pub sequence: i64,
    /// The speed that the host claims for one core. `seconds` is the run time that it claims for each instance.
    pub flops: &'static str,
    pub seconds: &'static str,
    pub cores: u32,
    /// XML that is added to every request.
    pub extra: String,
    /// Whole header lines for every scheduler request.
    pub headers: String,
    pub held: Vec<Task>,
    pub reports: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub job: String,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub signature: String,
}

pub fn password_hash(password: &str, email: &str) -> String {
    md5_hex(format!("{password}{email}"))
}

pub fn sign_up(url: &str, user: &str) -> String {
    let hash = password_hash("secret", &format!("{user}@example.org"));
    let query = format!("email_addr={user}%40example.org&passwd_hash={hash}&user_name={user}");
    first(&http::get(&format!("{url}create_account.php?{query}")).text(), "authenticator").into()
}

impl Host {
    /// Signs up a new user, and returns their only host.
    pub fn of_user(url: &str, user: &str) -> Host {
        Host::with_key(url, &sign_up(url, user), user)
    }

    /// Returns one host each for the new users `user0`, `user1` and so on.
    pub fn of_new_users<const N: usize>(url: &str) -> [Host; N] {
        std::array::from_fn(|number| Host::of_user(url, &format!("user{number}")))
    }

    pub fn with_key(url: &str, key: &str, name: &str) -> Host {
        let url = url.into();
        let key = key.into();
        let name = name.into();
        let (extra, headers, held, reports) = Default::default();
        Host {
            url,
            key,
            name,
            id: 0,
            sequence: 0,
            flops: "4e9",
            seconds: "100",
            cores: 16,
            extra,
            headers,
            held,
            reports,
        }
    }

    pub fn request(&self, tasks: u32) -> String {
        let Host { key, name, id, sequence, flops, cores, extra, .. } = self;
        let reports: String = self.reports.iter().map(|(_, xml)| xml.as_str()).collect();
        let listed = |task: &Task| format!("<other_result><name>{}</name></other_result>\n", task.name);
        format!(
            "<scheduler_request>\n{extra}<authenticator>{key}</authenticator><hostid>{id}</hostid>\
             <rpc_seqno>{sequence}</rpc_seqno><platform_name>{}</platform_name>\n\
             <cpu_req_secs>{}</cpu_req_secs><cpu_req_instances>{tasks}</cpu_req_instances>\n\
             <core_client_major_version>8</core_client_major_version><client_cap_plan_class/>\n\
             <time_stats><on_frac>1</on_frac><active_frac>1</active_frac></time_stats>\n\
             <host_info><domain_name>{name}</domain_name><host_cpid>{}</host_cpid><p_ncpus>{cores}</p_ncpus>\
             <p_vendor>AMD</p_vendor><os_name>Linux</os_name>\
             <p_fpops>{flops}</p_fpops><m_nbytes>16e9</m_nbytes><d_total>1e12</d_total><d_free>1e12</d_free></host_info>\n\
             {reports}<other_results>\n{}</other_results>\n</scheduler_request>\n",
            muster_protocol::platforms::native().unwrap(),
            tasks.min(1),
            md5_hex(name),
            self.held.iter().map(listed).collect::<String>(),
        )
    }

    pub fn scheduler_url(&self) -> String {
        format!("{}scheduler", self.url)
    }

    /// Reports finished instances, asks for `tasks` more, and returns the reply.
    #[track_caller]
    pub fn call(&mut self, tasks: u32) -> String {
        self.try_call(tasks).unwrap()
    }

    pub fn try_call(&mut self, tasks: u32) -> std::io::Result<String> {
        let response = http::try_send(&self.scheduler_url(), &self.headers, Some(self.request(tasks).as_bytes()))?;
        assert_eq!(response.status, 200);
        let reply = response.text();
        if !reply.contains("</scheduler_reply>") {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
        self.sequence += 1;
        if let Ok(id) = first(&reply, "hostid").parse() {
            (self.id, self.sequence) = (id, 0);
        }
        let acks = all(&reply, "result_ack");
        self.reports.retain(|(name, _)| !acks.iter().any(|ack| first(ack, "name") == name));
        let files = all(&reply, "file_info");
        let output = |name: &str| {
            let file = files.iter().find(|file| first(file, "name") == name).unwrap();
            Output { name: name.into(), signature: first(file, "xml_signature").into() }
        };
        self.held.extend(all(&reply, "result").into_iter().map(|result| Task {
            name: first(result, "name").into(),
            job: first(result, "wu_name").into(),
            outputs: all(result, "file_name").into_iter().map(output).collect(),
        }));
        Ok(reply)
    }

    /// Asks for one instance and returns it.
    #[track_caller]
    pub fn take(&mut self) -> Task {
        let before = self.held.len();
        let reply = self.call(1);
        assert_eq!(self.held.len(), before + 1, "{reply}");
        self.held[before].clone()
    }

    /// Queues a report for the next call.
    pub fn finish(&mut self, task: &Task, exit_status: i32, stderr: &str) {
        self.held.retain(|held| held.name != task.name);
        let state = if exit_status == 0 { 5 } else { 3 };
        let report = format!(
            "<result><name>{}</name><final_elapsed_time>{}</final_elapsed_time><exit_status>{exit_status}</exit_status>\
             <state>{state}</state>\n<stderr_out>\n<![CDATA[\n<stderr_txt>\n{stderr}\n</stderr_txt>\n]]>\n</stderr_out>\n</result>\n",
            task.name, self.seconds
        );
        self.reports.push((task.name.clone(), report));
    }

    /// Uploads `content` as each of the instance's outputs, and queues a report of success.
    #[track_caller]
    pub fn compute(&mut self, task: &Task, content: impl AsRef<[u8]>) {
        for output in &task.outputs {
            assert_eq!(self.upload(&output.upload(content.as_ref(), 0)).0, 0);
        }
        self.finish(task, 0, "");
    }

    /// Takes one instance, computes it and reports it.
    #[track_caller]
    pub fn answer(&mut self, content: impl AsRef<[u8]>) {
        let task = self.take();
        self.compute(&task, content);
        self.call(0);
    }

    pub fn upload_url(&self) -> String {
        format!("{}file_upload_handler", self.url)
    }

    /// Posts an upload, and returns the reply's status and message.
    pub fn upload(&self, body: &[u8]) -> (i32, String) {
        let reply = http::post(&self.upload_url(), body).text();
        (first(&reply, "status").parse().unwrap(), first(&reply, "message").into())
    }

    pub fn query_uploaded_bytes(&self, output: &Output) -> usize {
        let query =
            format!("<data_server_request>\n<get_file_size>{}</get_file_size>\n</data_server_request>\n", output.name);
        first(&http::post(&self.upload_url(), query.as_bytes()).text(), "file_size").parse().unwrap()
    }
}

impl Output {
    /// The body of an upload of `content` from `offset` on.
    pub fn upload(&self, content: &[u8], offset: usize) -> Vec<u8> {
        [self.upload_head(content.len() as u64, &md5_hex(content), offset).as_bytes(), &content[offset..]].concat()
    }

    pub fn upload_head(&self, size: u64, md5: &str, offset: usize) -> String {
        let Output { name, signature } = self;
        format!(
            "<data_server_request>\n<file_upload>\n<file_info>\n<name>{name}</name>\n<xml_signature>\n{signature}</xml_signature>\n\
             <max_nbytes>1e12</max_nbytes>\n</file_info>\n<nbytes>{size}</nbytes>\n<md5_cksum>{md5}</md5_cksum>\n\
             <offset>{offset}</offset>\n<data>\n"
        )
    }
}
