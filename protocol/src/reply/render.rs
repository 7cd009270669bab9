//! Writes a reply in the form that the client's parser accepts.

use super::{Build, Reply, Standing, Task, Visitor};
use crate::certificate::UploadKey;
use crate::files::Download;
use crate::names::{OutputName, instance_name};
use crate::xml::{Writer, shorten};
use crate::{MasterUrl, command_line, md5_hex};
use std::collections::HashSet;

/// The BOINC release whose behaviour clients may count on.
const SCHEDULER_VERSION: u32 = 803;
/// The client drops a message of over 1023 bytes, counted after escaping.
const LONGEST_MESSAGE: usize = 900;

/// What every reply says of the project.
pub struct Site<'a> {
    pub master_url: &'a MasterUrl,
    pub name: &'a str,
    pub upload_url: &'a str,
    /// Stands for the `download` folder, without a final slash.
    pub download_url: &'a str,
    pub code_sign_key: &'a str,
    /// Absent when certificates are turned off.
    pub upload_key: Option<&'a UploadKey>,
}

impl Reply {
    pub fn render(&self, site: &Site<'_>) -> String {
        Writer::document("scheduler_reply", |xml| {
            xml.leaf("scheduler_version", SCHEDULER_VERSION)
                .leaf("master_url", site.master_url)
                // The client stores this name unescaped.
                .leaf("project_name", site.name.replace('<', "‹").replace('>', "›"))
                .flag("dont_use_dcf", true)
                .flag("project_is_down", self.project_is_down);
            for (name, delay) in [("request_delay", self.request_delay), ("next_rpc_delay", self.next_call)] {
                if !delay.is_zero() {
                    xml.leaf(name, delay.as_secs_f64());
                }
            }
            for message in &self.messages {
                let priority = if message.notice { r#" priority="notice""# } else { r#" priority="low""# };
                xml.leaf_with("message", priority, shorten(&message.text, LONGEST_MESSAGE));
            }
            if let Some(visitor) = &self.visitor {
                write_visitor(xml, visitor);
            }
            if self.send_code_sign_key {
                xml.block("code_sign_key", site.code_sign_key);
            }
            let acks = self.acks.iter().map(|name| ("result_ack", name));
            let aborts = self.aborts.iter().map(|abort| match abort.even_if_started {
                true => ("result_abort", &abort.name),
                false => ("result_abort_if_not_started", &abort.name),
            });
            for (kind, name) in acks.chain(aborts) {
                xml.element(kind, |xml| _ = xml.leaf("name", name));
            }
            let mut tasks = TaskWriter { site, described: HashSet::new() };
            for task in &self.tasks {
                tasks.write(xml, task);
            }
        })
    }
}

fn write_visitor(xml: &mut Writer, visitor: &Visitor) {
    xml.leaf("userid", visitor.user)
        .leaf("user_name", &visitor.user_name)
        .leaf("email_hash", md5_hex(&visitor.email))
        .leaf("cross_project_id", &visitor.cross_project_id)
        .leaf("external_cpid", md5_hex([&visitor.cross_project_id[..], &visitor.email].concat()));
    let mut standing = |[total, recent, created]: [&str; 3], standing: &Standing| {
        xml.leaf(total, format_args!("{:.6}", standing.total_credit))
            .leaf(recent, format_args!("{:.6}", standing.recent_credit))
            .leaf(created, standing.created_at.unix_seconds());
    };
    standing(["user_total_credit", "user_expavg_credit", "user_create_time"], &visitor.user_standing);
    standing(["host_total_credit", "host_expavg_credit", "host_create_time"], &visitor.host_standing);
    if let Some(id) = visitor.new_host_id {
        xml.leaf("hostid", id);
    }
}

/// Writes each task with all that it refers to, and nothing twice.
struct TaskWriter<'a> {
    site: &'a Site<'a>,
    described: HashSet<Thing<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Thing<'a> {
    App(&'a str),
    Build(&'a str, u32, &'a str),
    File(String),
    Job(&'a str),
}

impl<'a> TaskWriter<'a> {
    fn write(&mut self, xml: &mut Writer, task: &'a Task) {
        let build = &*task.build;
        if self.described.insert(Thing::App(&build.app)) {
            xml.element("app", |xml| _ = xml.leaf("name", &build.app).leaf("user_friendly_name", &build.app));
        }
        if self.described.insert(Thing::Build(&build.app, build.number.0, &build.platform)) {
            self.write_build(xml, build, task.flops);
        }
        if self.described.insert(Thing::Job(&task.job_name)) {
            self.write_job(xml, task);
        }
        self.write_instance(xml, task);
    }

    fn write_build(&mut self, xml: &mut Writer, build: &Build, flops: f64) {
        let role = |executable| if executable { "program" } else { "data" };
        for signed in build.package.files() {
            self.write_download(xml, &signed.file, role(signed.executable), |xml| {
                xml.flag("executable", signed.executable).block("file_signature", &signed.signature);
            });
        }
        xml.element("app_version", |xml| {
            xml.leaf("app_name", &build.app)
                .leaf("version_num", build.number.0)
                .leaf("platform", &build.platform)
                .leaf("avg_ncpus", 1)
                .leaf("flops", flops);
            for (index, signed) in build.package.files().enumerate() {
                let name = signed.file.client_name(role(signed.executable));
                match index {
                    0 => _ = xml.element("file_ref", |xml| _ = xml.leaf("file_name", name).flag("main_program", true)),
                    _ => write_copy(xml, &name, &signed.file.name),
                }
            }
        });
    }

    fn write_job(&mut self, xml: &mut Writer, task: &Task) {
        let inputs = || task.layout.inputs.iter().chain(&task.particulars.inputs);
        for input in inputs() {
            self.write_download(xml, input, "input", |_| {});
        }
        xml.element("workunit", |xml| {
            xml.leaf("name", &task.job_name)
                .leaf("app_name", &task.build.app)
                .leaf("rsc_fpops_est", task.fpops_estimate)
                .leaf("rsc_fpops_bound", task.fpops_bound)
                .leaf("rsc_memory_bound", task.memory)
                .leaf("rsc_disk_bound", task.disk)
                .leaf("command_line", command_line::for_task(&task.build.package, &task.layout, &task.particulars));
            for input in inputs() {
                write_copy(xml, &input.client_name("input"), &input.name);
            }
        });
    }

    fn write_instance(&self, xml: &mut Writer, task: &Task) {
        let mut copies = Vec::new();
        for (output, position) in task.layout.outputs.iter().zip(0..) {
            let job = task.job_name.clone();
            let name = OutputName { job, instance: task.instance, token: task.upload_token, position }.to_string();
            xml.element("file_info", |xml| {
                xml.leaf("name", &name).leaf("max_nbytes", output.max_size).leaf("upload_url", self.site.upload_url);
                if let Some(key) = self.site.upload_key {
                    xml.block("xml_signature", &key.certify(&name, output.max_size));
                }
            });
            copies.push((name, &output.name));
        }
        xml.element("result", |xml| {
            xml.leaf("name", instance_name(&task.job_name, task.instance))
                .leaf("wu_name", &task.job_name)
                .leaf("report_deadline", task.deadline.unix_seconds())
                .leaf("platform", &task.build.platform)
                .leaf("version_num", task.build.number.0)
                .flag("report_immediately", true);
            for (name, open_name) in &copies {
                write_copy(xml, name, open_name);
            }
        });
    }

    fn write_download(&mut self, xml: &mut Writer, file: &Download, role: &str, more: impl FnOnce(&mut Writer)) {
        let name = file.client_name(role);
        if self.described.insert(Thing::File(name.clone())) {
            let route = file.route();
            xml.element("file_info", |xml| {
                xml.leaf("name", name)
                    .leaf("url", format_args!("{}{}", self.site.download_url, route.trim_start_matches("download")))
                    .leaf("nbytes", file.size)
                    .leaf("md5_cksum", &file.md5);
                more(xml);
            });
        }
    }
}

/// Without `copy_file` the program would find a link in BOINC's own format where it expects its file.
fn write_copy(xml: &mut Writer, name: &str, open_name: &str) {
    xml.element("file_ref", |xml| _ = xml.leaf("file_name", name).leaf("open_name", open_name).flag("copy_file", true));
}
