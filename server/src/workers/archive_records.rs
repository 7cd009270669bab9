//! Writes jobs and instances as BOINC's workunit and result rows, for its archive format.

use muster_config::Config;
use muster_db::{InstanceDetails, JobDetails, OutputKey, StoredOutput};
use muster_model::App;
use muster_protocol::names::instance_name;
use muster_protocol::xml::{RecordWriter, XmlWriter};
use muster_protocol::{InstanceKey, JobId, Resource, TeamId, Time};
use muster_validator::{Assignment, Instance, Job};
use std::collections::HashMap;

/// `DONE` is BOINC's final file-delete and assimilate state. `NEVER` is its time value for "never".
const DONE: u8 = 2;
const NEVER: i32 = i32::MAX;
/// The resources in the order of BOINC's anonymous-platform version ids, from -2 downward.
const ANONYMOUS_PLATFORM_RESOURCES: [Resource; 5] =
    [Resource::CPU, Resource::NVIDIA, Resource::AMD, Resource::INTEL_GPU, Resource::APPLE_GPU];

/// What the archive says about one app's jobs, beyond what a `Job` holds.
pub(super) struct ArchiveRecords<'a> {
    pub(super) config: &'a Config,
    pub(super) app: &'a App,
    pub(super) details: &'a HashMap<JobId, JobDetails>,
    pub(super) outputs: &'a HashMap<OutputKey, StoredOutput>,
    pub(super) teams: &'a HashMap<InstanceKey, TeamId>,
}

/// Returns the job's `xml_doc`, which lists its inputs and command line.
pub(super) fn job_xml(job: &Job, config: &Config) -> String {
    XmlWriter::fragment(|xml| {
        for input in job.inputs() {
            xml.element("file_info", |xml| {
                xml.leaf("name", input.client_name("input"));
                input.urls(&config.download_base()).iter().for_each(|url| _ = xml.leaf("url", url));
                xml.leaf("md5_cksum", &input.md5).leaf("nbytes", input.size);
            });
        }
        xml.element("workunit", |xml| {
            job.inputs().for_each(|input| write_reference(xml, &input.client_name("input"), &input.name));
            xml.leaf("command_line", muster_project::scripts::job_command_line(job));
        });
    })
}

fn write_reference(xml: &mut XmlWriter, name: &str, open_name: &str) {
    xml.element("file_ref", |xml| _ = xml.leaf("file_name", name).leaf("open_name", open_name));
}

impl ArchiveRecords<'_> {
    pub(super) fn instance_id(&self, job: &Job, number: u32) -> i64 {
        self.details_of(job, number).map_or(0, |details| details.id)
    }

    pub(super) fn write_job(&self, xml: &mut RecordWriter, job: &Job) {
        let cost = &job.cost;
        let progress = &job.progress;
        let limits = &job.limits;
        let canonical = progress.canonical.and_then(|number| job.instance(number));
        xml.line("<workunit_archive>")
            .field("id", job.id)
            .field("create_time", self.create_time(job))
            .field("appid", job.app)
            .field("name", &job.name)
            .markup("xml_doc", &job_xml(job, self.config))
            .field("batch", job.batch_number())
            .scientific("rsc_fpops_est", cost.fpops_estimate)
            .scientific("rsc_fpops_bound", cost.fpops_bound.unwrap_or(0.0))
            .scientific("rsc_memory_bound", cost.memory as f64)
            .scientific("rsc_disk_bound", cost.disk as f64)
            .field("need_validate", 0)
            .field("canonical_resultid", canonical.map_or(0, |instance| self.instance_id(job, instance.number)))
            .scientific("canonical_credit", canonical.map_or(0.0, |instance| instance.credit))
            .field("transition_time", NEVER)
            .field("delay_bound", cost.time_allowed.as_secs())
            .field("error_mask", progress.failures.0)
            .field("file_delete_state", DONE)
            .field("assimilate_state", DONE)
            .field("hr_class", progress.lane.class.unwrap_or(0))
            .real("opaque", 0.0)
            .field("min_quorum", progress.quorum)
            .field("target_nresults", progress.replicas)
            .field("max_error_results", limits.max_errors)
            .field("max_total_results", limits.max_instances)
            .field("max_success_results", limits.max_successes)
            .field("result_template_file", "")
            .field("priority", job.attributes.priority)
            .field("mod_time", mod_time(job))
            .line("</workunit_archive>");
    }

    pub(super) fn write_instance(&self, xml: &mut RecordWriter, job: &Job, instance: &Instance) {
        let assignment = instance.assignment.as_ref();
        let returned = instance.returned;
        let number = instance.number;
        let [server_state, outcome, validate_state] = instance.state.boinc_codes();
        let seconds = |time: Option<Time>| time.map_or(0, Time::unix_seconds);
        let sent_version = assignment.and_then(|assignment| assignment.version);
        let version = self.app.versions.iter().find(|version| Some(version.id) == sent_version);
        let (wanted, uploaded) = self.output_xml(job, number);
        xml.line("<result_archive>")
            .field("id", self.instance_id(job, number))
            .field("create_time", self.create_time(job))
            .field("workunitid", job.id)
            .field("server_state", server_state)
            .field("outcome", outcome)
            .field("client_state", returned.map_or(0, |returned| returned.client_state))
            .field("hostid", assignment.map_or(0, |assignment| assignment.host.0))
            .field("userid", assignment.map_or(0, |assignment| assignment.user.0))
            .field("report_deadline", seconds(assignment.map(|assignment| assignment.expires_at)))
            .field("sent_time", seconds(assignment.map(|assignment| assignment.sent_at)))
            .field("received_time", seconds(returned.map(|returned| returned.at)))
            .field("name", instance_name(&job.name, number))
            .scientific("cpu_time", returned.map_or(0.0, |returned| returned.cpu_seconds))
            .markup("xml_doc_in", &wanted)
            .markup("xml_doc_out", &uploaded)
            .field("stderr_out", self.details_of(job, number).map_or("", |details| &details.stderr))
            .field("batch", job.batch_number())
            .field("file_delete_state", DONE)
            .field("validate_state", validate_state)
            .scientific("claimed_credit", 0.0)
            .scientific("granted_credit", instance.credit)
            .real("opaque", 0.0)
            .field("random", 0)
            .field("app_version_num", version.map_or(0, |version| version.number.0))
            .field("app_version_id", assignment.map_or(0, version_id).cast_unsigned())
            .field("appid", job.app)
            .field("exit_status", returned.map_or(0, |returned| returned.exit_status))
            .field("teamid", self.teams.get(&job.key(number)).map_or(0, |team| team.0))
            .field("priority", job.attributes.priority)
            .field("mod_time", mod_time(job))
            .line("</result_archive>");
    }

    /// Returns `xml_doc_in` and `xml_doc_out`: the outputs that were requested and those that were uploaded.
    fn output_xml(&self, job: &Job, number: u32) -> (String, String) {
        let outputs = || {
            let numbered = job.layout.outputs.iter().zip(0..);
            numbered.filter_map(|(output, position)| Some((output, position, job.output_name(number, position)?)))
        };
        let wanted = XmlWriter::fragment(|xml| {
            for (output, _, name) in outputs() {
                xml.element("file_info", |xml| _ = xml.leaf("name", name).leaf("max_nbytes", output.max_size));
            }
            xml.element("result", |xml| {
                outputs().for_each(|(output, _, name)| write_reference(xml, &name, &output.name))
            });
        });
        let uploaded = XmlWriter::fragment(|xml| {
            for (_, position, name) in outputs() {
                if let Some(stored) =
                    self.outputs.get(&(job.key(number), position)).filter(|stored| stored.sha256.is_some())
                {
                    xml.element("file_info", |xml| {
                        _ = xml.leaf("name", name).leaf("nbytes", stored.size()).leaf("md5_cksum", &stored.md5)
                    });
                }
            }
        });
        (wanted, uploaded)
    }

    fn details_of(&self, job: &Job, number: u32) -> Option<&InstanceDetails> {
        self.details.get(&job.id)?.instances.get(&number)
    }

    fn create_time(&self, job: &Job) -> i64 {
        let of_submission = self.details.get(&job.id).map(|details| details.submitted_at);
        job.payload.created_at.or(of_submission).map_or(0, |time| time.unix_seconds())
    }
}

fn mod_time(job: &Job) -> String {
    muster_project::utc(job.retention.cleared_at.unwrap_or_default(), "%Y-%m-%d %H:%M:%S")
}

fn version_id(assignment: &Assignment) -> i64 {
    if let Some(version) = assignment.version {
        return version.0;
    }
    let index = ANONYMOUS_PLATFORM_RESOURCES.iter().position(|resource| *resource == assignment.resource);
    index.map_or(-1, |index| -2 - index as i64)
}
