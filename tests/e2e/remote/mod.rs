//! Tests BOINC's remote submission API, with requests in the form that BOINC's bindings send.

mod files;
mod following;
mod submitting;

use crate::support::assert_mentions;
use crate::support::host::sign_up;
use crate::support::http::{self, Response, first};
use crate::support::project::{Backend, Project};
use muster_protocol::md5_hex;

const INPUT_TEMPLATE: &str = "<input_template><file_info></file_info><workunit>
    <file_ref><open_name>in</open_name><copy_file/></file_ref><rsc_fpops_est>5e9</rsc_fpops_est>
    </workunit></input_template>";
const OUTPUT_TEMPLATE: &str = "<output_template><file_info><name><OUTFILE_0/></name><max_nbytes>1e8</max_nbytes>
    <url><UPLOAD_URL/></url></file_info><result>
    <file_ref><file_name><OUTFILE_0/></file_name><open_name>out</open_name><copy_file/></file_ref>
    </result></output_template>";

fn project(backend: Backend) -> Project {
    let project = Project::with_app(backend);
    project.write("project/templates/app_in", INPUT_TEMPLATE);
    project.write("project/templates/app_out", OUTPUT_TEMPLATE);
    project
}

#[derive(Clone)]
struct RemoteSubmitter {
    url: String,
    key: String,
}

impl RemoteSubmitter {
    fn of(project: &Project, name: &str) -> RemoteSubmitter {
        let key = sign_up(&project.url, name);
        project.run(&format!("submitter add {name} --account {name}@example.org"));
        RemoteSubmitter { url: project.url.clone(), key }
    }

    fn request(&self, operation: &str, content: &str) -> String {
        format!("<{operation}>\n<authenticator>{}</authenticator>\n{content}</{operation}>\n", self.key)
    }

    /// Posts a URL-encoded request and returns the reply, which must be well-formed and have the operation as its root.
    #[track_caller]
    fn reply(&self, operation: &str, content: &str) -> String {
        let script = if operation.ends_with("_files") { "job_file.php" } else { "submit_rpc_handler.php" };
        let encode = |byte: u8| match byte {
            b' ' => "+".into(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
            _ => format!("%{byte:02X}"),
        };
        let form = format!("request={}", String::from_iter(self.request(operation, content).bytes().map(encode)));
        let reply = http::post(&format!("{}{script}", self.url), form.as_bytes()).text();
        let mut reader = quick_xml::Reader::from_str(&reply);
        while reader.read_event().unwrap() != quick_xml::events::Event::Eof {}
        assert!(
            reply.lines().nth(1) == Some(&format!("<{operation}>")) && reply.ends_with(&format!("</{operation}>\n"))
        );
        reply
    }

    #[track_caller]
    fn call(&self, operation: &str, content: &str) -> String {
        let reply = self.reply(operation, content);
        assert!(!reply.contains("<error_num>"), "{reply}");
        reply
    }

    #[track_caller]
    fn assert_refused(&self, operation: &str, content: &str, message: &str) {
        assert_mentions(
            &self.reply(operation, content),
            &[&format!("<{operation}>\n<error>\n<error_num>-1<"), message],
        );
    }

    /// Submits a batch and returns its `<batch_id>` element.
    #[track_caller]
    fn submit(&self, content: &str) -> String {
        batch_id(&self.call("submit_batch", &batch(content)))
    }

    #[track_caller]
    fn create(&self, name: &str) -> String {
        batch_id(&self.call("create_batch", &format!("<app_name>app</app_name><batch_name>{name}</batch_name>")))
    }

    fn upload(&self, content: &str, files: &[&[u8]]) -> String {
        let mut form = part("name=\"request\"", self.request("upload_files", content).as_bytes());
        form.extend(files.iter().flat_map(|file| part("name=\"file\"; filename=\"file\"", file)));
        self.post_parts(&[&form[..], b"--cut--\r\n"].concat())
    }

    fn post_parts(&self, form: &[u8]) -> String {
        let kind = "Content-Type: multipart/form-data; boundary=cut\r\n";
        http::try_send(&format!("{}/job_file.php", self.url), kind, Some(form)).unwrap().text()
    }

    /// Calls `get_output.php`. `auth_str` is the MD5 of the key and `subject`, or the key itself if there is no
    /// subject.
    fn output(&self, query: &str, subject: Option<&str>) -> Response {
        let proof = subject.map_or(self.key.clone(), |subject| md5_hex(format!("{}{subject}", self.key)));
        http::get(&format!("{}/get_output.php?cmd={query}&auth_str={proof}", self.url))
    }
}

fn part(disposition: &str, content: &[u8]) -> Vec<u8> {
    [format!("--cut\r\nContent-Disposition: form-data; {disposition}\r\n\r\n").as_bytes(), content, b"\r\n"].concat()
}

fn batch_id(reply: &str) -> String {
    format!("<batch_id>{}</batch_id>", first(reply, "batch_id"))
}

fn batch(content: &str) -> String {
    format!("<batch><app_name>app</app_name>{content}</batch>")
}

fn input(mode: &str, source: &str) -> String {
    format!("<input_file><mode>{mode}</mode><source>{source}</source></input_file>")
}

fn job(name: &str, more: &str) -> String {
    format!("<job><name>{name}</name>{more}{}</job>", input("inline", "x"))
}

fn jobs(names: &[&str]) -> String {
    names.iter().map(|name| job(name, "")).collect()
}
