//! Converts BOINC's result rows into instances.

use crate::file_descriptions::file_descriptions;
use crate::hosts::VersionIndex;
use crate::importer::ReportNotes;
use muster_db::import::BoincRow;
use muster_db::{LedgerEntry, NamedJob, StoredOutput};
use muster_protocol::names::split_instance_name;
use muster_protocol::request::read_stderr;
use muster_protocol::xml::Document;
use muster_protocol::{HostId, TeamId, UserId};
use muster_validator::credit::{CreditBasis, CreditBreakdown, CreditGrant};
use muster_validator::{Assignment, Instance, InstanceState, Job, Returned};
use std::collections::BTreeSet;

/// The bound on instance numbers. It is far above any real job's count, and far below overflow.
const MAX_INSTANCE_NUMBER: u32 = 1 << 30;

pub(super) struct BoincResult {
    pub(super) row: BoincRow,
    pub(super) instance: Instance,
    pub(super) outputs: Vec<BoincOutput>,
}

pub(super) struct BoincOutput {
    /// The output's index in its job's layout.
    pub(super) position: u32,
    pub(super) name: String,
    certificate: String,
    /// Whether the output is marked `no_delete`, so that BOINC would never have deleted it.
    pub(super) no_delete: bool,
    pub(super) is_present: bool,
    /// The stored copy. A dry run copies only some of the outputs that are present.
    pub(super) stored: Option<StoredOutput>,
}

/// The context needed to rebuild the `Assignment` of an instance that was sent.
pub(super) struct ResultReader {
    pub(super) versions: VersionIndex,
    /// The highest speed that one core is believed to have.
    pub(super) core_cap: f64,
}

impl ResultReader {
    /// Returns a job's instances in order of number. BOINC names a targeted job's instances differently, so they get
    /// new numbers.
    pub(super) fn read_results(
        &self,
        mut rows: Vec<BoincRow>,
        job: &NamedJob,
        changes: &mut ReportNotes,
    ) -> Vec<BoincResult> {
        let number_from_name = |row: &BoincRow| {
            split_instance_name(&row.text("name"))
                .filter(|&(name, number)| name == job.name && number < MAX_INSTANCE_NUMBER)
                .map(|(_, number)| number)
        };
        rows.sort_by_cached_key(|row| (number_from_name(row).unwrap_or(u32::MAX), row.id()));
        let mut results: Vec<BoincResult> = Vec::new();
        for row in rows {
            let next = results.last().map_or(0, |last| last.instance.number + 1);
            let mut instance = self.read_instance(&row, number_from_name(&row).unwrap_or(next), job);
            if number_from_name(&row).is_none() && instance.state == InstanceState::InProgress {
                instance.state = InstanceState::Abandoned;
                changes
                    .add("results of targeted workunits that were in progress, and are sent again", row.text("name"));
            }
            let outputs = if instance.assignment.is_some() { read_outputs(&row, job) } else { Vec::new() };
            results.push(BoincResult { row, instance, outputs });
        }
        results
    }

    fn read_instance(&self, row: &BoincRow, number: u32, job: &NamedJob) -> Instance {
        let state = read_state(row);
        if matches!(state, InstanceState::Unsent | InstanceState::NotNeeded) {
            return Instance { state, ..Instance::unsent(number) };
        }
        let (version, resource) = self.versions.resolve(row.integer("app_version_id"));
        let flops = row.number("flops_estimate").clamp(0.0, 1e15);
        let sent_at = row.time("sent_time");
        let assignment = Assignment {
            host: HostId(row.integer("hostid").max(0)),
            user: UserId(row.integer("userid").max(0)),
            version,
            // BOINC does not record the resources that an instance was given.
            cores: if resource.is_cpu() { 1.0 } else { 0.0 },
            devices: if resource.is_cpu() { 0.0 } else { 1.0 },
            resource,
            speedup: 1.0,
            memory: 0,
            expected_seconds: job.cost.fpops_estimate / flops.max(1e9),
            upload_token: rand::random_range(0..i64::MAX),
            sent_at,
            expires_at: row.time("report_deadline"),
            flops_estimate: flops,
            claimed_flops: flops,
            core_cap: self.core_cap,
            group: None,
        };
        let seconds = |column| row.number(column).clamp(0.0, 1e10);
        let code = |column| row.integer(column) as i32;
        let returned = Returned {
            at: row.time("received_time").max(sent_at),
            client_state: code("client_state"),
            exit_status: code("exit_status"),
            elapsed_seconds: seconds("elapsed_time"),
            cpu_seconds: seconds("cpu_time"),
            measured: None,
            peak_memory: None,
        };
        let is_returned = !state.awaits_report() && state != InstanceState::Abandoned;
        Instance { number, state, assignment: Some(assignment), returned: is_returned.then_some(returned), credit: 0.0 }
    }
}

fn read_state(row: &BoincRow) -> InstanceState {
    use InstanceState::*;
    match ["server_state", "outcome", "validate_state"].map(|column| row.integer(column)) {
        [i64::MIN..=3, ..] => Unsent,
        [4, ..] => InProgress,
        [_, 1, 1] => Valid,
        [_, 1, 2] => Invalid,
        [_, 1, 3] => NeverChecked,
        [_, 1, 4] => Inconclusive,
        [_, 1, 5] => TooLate,
        [_, 1, _] => Unchecked,
        [_, 3, _] => Failed,
        [_, 4, _] => NoReply,
        [_, 6, _] => Rejected,
        _ if row.flag("sent_time") => Abandoned,
        _ => NotNeeded,
    }
}

/// Reads an instance's outputs. The template may have changed between two instances of a job, so if the number of
/// outputs differs from the job's layout they are matched by logical name.
fn read_outputs(row: &BoincRow, job: &NamedJob) -> Vec<BoincOutput> {
    let Ok(document) = Document::read_fragment(row.bytes("xml_doc_in")) else { return Vec::new() };
    let files = file_descriptions(document.root(), "result").unwrap_or_default();
    let result_name = row.text("name");
    let is_same_count = files.len() == job.layout.outputs.len();
    let read = |(output, position): (&muster_protocol::files::OutputSpec, u32)| {
        let by_name = || files.iter().find(|file| file.output(&result_name).name == output.name);
        let file = if is_same_count { files.get(position as usize) } else { by_name() }?;
        let name = file.name();
        let certificate = file.signature("xml_signature");
        let no_delete = file.info.flag("no_delete");
        Some(BoincOutput { position, name, certificate, no_delete, is_present: false, stored: None })
    };
    job.layout.outputs.iter().zip(0..).filter_map(read).collect()
}

impl BoincResult {
    /// Returns the instance's stderr. It is empty while a report may still arrive, because the report brings its own.
    pub(super) fn stderr(&self) -> String {
        self.instance.returned.map(|_| read_stderr(&self.row.text("stderr_out"))).unwrap_or_default()
    }

    pub(super) fn lacks_output(&self, job: &Job) -> bool {
        let is_present = |position| self.outputs.iter().any(|output| output.position == position && output.is_present);
        job.layout.outputs.iter().zip(0..).any(|(output, position)| !output.optional && !is_present(position))
    }

    /// Returns the position, file name and upload certificate of each output that may still arrive.
    pub(super) fn awaited_outputs(&self) -> Vec<(u32, String, String)> {
        let awaited = self.outputs.iter().filter(|_| self.instance.state.awaits_report());
        awaited.map(|output| (output.position, output.name.clone(), output.certificate.clone())).collect()
    }

    /// Returns the ledger entry for a valid instance. `job` must have been through `JobStateImporter::apply`, and
    /// `teams` holds the ids of the teams that exist.
    pub(super) fn ledger_entry(&self, job: &Job, teams: &BTreeSet<i64>) -> Option<LedgerEntry> {
        let instance = job.instance(self.instance.number).filter(|instance| instance.state == InstanceState::Valid)?;
        let assignment = instance.assignment.as_ref()?;
        let amount = instance.credit;
        let breakdown =
            CreditBreakdown { basis: CreditBasis::Imported, expected: amount, claim: None, before_ceiling: None };
        let app = job.app;
        let version = assignment.version;
        let host = assignment.host;
        let user = assignment.user;
        let key = job.key(instance.number);
        Some(LedgerEntry {
            grant: CreditGrant { instance: key, app, version, host, user, amount, turnaround: None, breakdown },
            trickle: None,
            team: teams.get(&self.row.integer("teamid")).copied().map(TeamId),
            granted_at: instance.returned.map_or(assignment.sent_at, |report| report.at),
        })
    }
}
