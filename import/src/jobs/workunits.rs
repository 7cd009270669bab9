//! Reads a BOINC job's settings: its cost, its limits, who may run it, and its files.

use super::results::{BoincResult, ResultReader};
use crate::file_descriptions::{StoredDownloads, file_descriptions};
use crate::importer::Importer;
use anyhow::Result;
use muster_config::templates::OutputTemplate;
use muster_db::NamedJob;
use muster_db::import::BoincRow;
use muster_model::App;
use muster_project::operations::{MAX_FPOPS_BOUND, template_layout};
use muster_protocol::files::{Download, JobPayload, Layout};
use muster_protocol::xml::{Document, XmlElement};
use muster_protocol::{AppId, BatchId, HostId, JobId, TeamId, UserId, VersionNumber};
use muster_validator::credit::Policy;
use muster_validator::{Cost, InstanceLimits, JobAttributes, JobTarget};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const MAX_DELAY_BOUND_SECONDS: u64 = 3650 * 86_400;

pub(super) struct BoincWorkunit {
    pub(super) row: BoincRow,
    /// The job's settings, without those that come from its batch.
    pub(super) spec: NamedJob,
    /// The job's instances, in order of number.
    pub(super) results: Vec<BoincResult>,
    /// The names of the inputs that are to be deleted when their jobs are done.
    pub(super) deletable_inputs: Vec<String>,
    /// The name of the first input that the project should serve but has not stored.
    pub(super) missing_input: Option<String>,
}

impl BoincWorkunit {
    pub(super) fn results_with_job(&self) -> impl Iterator<Item = (JobId, &BoincResult)> {
        self.results.iter().map(move |result| (JobId(self.row.id()), result))
    }
}

impl Importer<'_> {
    pub(super) async fn read_workunits(
        &mut self,
        rows: Vec<BoincRow>,
        apps: &BTreeMap<AppId, App>,
        reader: &ResultReader,
    ) -> Result<Vec<BoincWorkunit>> {
        let assignments = self.boinc.rows_grouped_by("assignment", "workunitid", rows.iter().map(BoincRow::id)).await?;
        let assignment = |row: &BoincRow| assignments.get(&row.id()).and_then(|all| all.first());
        let is_broadcast = |row: &BoincRow| assignment(row).is_some_and(|found| found.flag("multi"));
        // A broadcast has an instance for every host, and those are not read.
        let ordinary = rows.iter().filter(|row| !is_broadcast(row)).map(BoincRow::id);
        let mut results = self.boinc.rows_grouped_by("result", "workunitid", ordinary).await?;
        let download_url = &self.source.config.download_base();
        let downloads = StoredDownloads { files: self.stored_inputs(&rows).await?, download_url };

        let mut workunits = Vec::new();
        let mut templates = HashMap::new();
        for row in rows {
            let name = row.text("name");
            let result_rows = results.remove(&row.id()).unwrap_or_default();
            let read = || {
                if is_broadcast(&row) {
                    return Err("broadcast workunits, which you can make again with `muster create-work --broadcast`");
                } else if name.is_empty()
                    || name.contains("..")
                    || name.contains(|c: char| c.is_control() || "</\\".contains(c))
                {
                    return Err("workunits whose name BOINC clients cannot store");
                }
                let app = apps.get(&AppId(row.integer("appid"))).ok_or("workunits whose app is gone")?;
                let from_template = || {
                    let path = self.source.folder.join(row.text("result_template_file"));
                    let read = || Some(template_layout(&muster_config::load(&path, OutputTemplate::read).ok()?.0));
                    templates.entry(path.clone()).or_insert_with(read).clone()
                };
                let layout =
                    result_rows.iter().max_by_key(|result| result.id()).and_then(read_layout).or_else(from_template);
                let layout = layout.ok_or("workunits with no results yet, whose output template cannot be read")?;
                let document = Document::read_fragment(row.bytes("xml_doc")).ok();
                let target = assignment(&row).and_then(read_target);
                let read =
                    document.and_then(|document| read_spec(&row, document.root(), app, target, layout, &downloads));
                read.ok_or("workunits whose description cannot be read")
            };
            match { read }() {
                Ok((spec, deletable_inputs)) => {
                    let mut inputs = spec.layout.inputs.iter().chain(&spec.payload.inputs);
                    let missing_input =
                        inputs.find(|input| downloads.is_missing(input)).map(|input| input.client_name("input"));
                    let results = reader.read_results(result_rows, &spec, &mut self.journal.changes);
                    workunits.push(BoincWorkunit { row, spec, results, deletable_inputs, missing_input });
                }
                Err(reason) => {
                    *self.journal.skipped.rows.entry("result".into()).or_default() +=
                        self.boinc.results_of(row.id()).await?;
                    self.journal.skip_row("workunit", &row, reason, name);
                }
            }
        }
        Ok(workunits)
    }

    async fn stored_inputs(&self, rows: &[BoincRow]) -> Result<HashMap<String, Download>> {
        let mut names = Vec::new();
        for document in rows.iter().filter_map(|row| Document::read_fragment(row.bytes("xml_doc")).ok()) {
            let files = file_descriptions(document.root(), "workunit").unwrap_or_default();
            names.extend(files.iter().flat_map(|file| file.stored_names()));
        }
        names.sort_unstable();
        names.dedup();
        let mut session = self.project.database.poll().await?;
        Ok(session.named_downloads(&Vec::from_iter(names.iter().map(String::as_str))).await?)
    }
}

/// Reads the job's output files from one of its results, where BOINC keeps their descriptions.
fn read_layout(result: &BoincRow) -> Option<Layout> {
    let document = Document::read_fragment(result.bytes("xml_doc_in")).ok()?;
    let name = result.text("name");
    let outputs = file_descriptions(document.root(), "result")?.iter().map(|file| file.output(&name)).collect();
    let reported_later = !document.root().descendants().any(|element| element.name() == "report_immediately");
    Some(Layout { outputs, reported_later, ..Layout::default() })
}

/// Returns the job's settings, and the names of the inputs that are to be deleted when their jobs are done.
fn read_spec(
    row: &BoincRow,
    root: XmlElement<'_>,
    app: &App,
    target: Option<JobTarget>,
    mut layout: Layout,
    downloads: &StoredDownloads<'_>,
) -> Option<(NamedJob, Vec<String>)> {
    let body = root.descendants().find(|element| element.name() == "workunit")?;
    let files = file_descriptions(root, "workunit")?;
    let mut payload = JobPayload::from_command_line(&body.string("command_line"));
    payload.created_at = Some(row.time("create_time"));
    payload.sub_app = Some(body.label("sub_appname")).filter(|name| !name.is_empty());
    for file in &files {
        // Locality scheduling chooses hosts by sticky inputs for a whole queue, so those go in the shared layout.
        let is_shared = app.settings.locality && file.info.flag("sticky");
        let inputs = if is_shared { &mut layout.inputs } else { &mut payload.inputs };
        inputs.push(file.download(downloads));
    }
    let deletable = files.iter().filter(|file| !file.info.flag("no_delete") && !super::is_deleted(row));

    let quorum = row.count("min_quorum").max(1);
    let replicas = row.count("target_nresults").max(quorum);
    let limits = InstanceLimits {
        max_errors: row.count("max_error_results"),
        max_successes: row.count("max_success_results").max(quorum),
        max_instances: row.count("max_total_results").max(quorum),
    };
    let positive = |number: f64| Some(number).filter(|&number| number > 0.0);
    // BOINC keeps preset credit in the column that later holds the granted credit.
    let is_paid_as_preset = app.processing.credit.policy == Policy::Fixed;
    let preset_credit = if is_paid_as_preset { positive(row.number("canonical_credit")) } else { None };
    let cost = Cost {
        fpops_estimate: row.number("rsc_fpops_est").clamp(1.0, MAX_FPOPS_BOUND),
        fpops_bound: positive(row.number("rsc_fpops_bound").min(MAX_FPOPS_BOUND)),
        memory: row.size("rsc_memory_bound"),
        disk: row.size("rsc_disk_bound"),
        time_allowed: Duration::from_secs(row.size("delay_bound").clamp(1, MAX_DELAY_BOUND_SECONDS)),
        credit: preset_credit.or(positive(body.number("credit"))),
    };
    let attributes = JobAttributes {
        priority: row.integer("priority").clamp(i32::MIN.into(), i32::MAX.into()) as i32,
        keywords: row.text("keywords").split([' ', ',']).filter_map(|id| id.parse().ok()).collect(),
        size_class: row.integer("size_class").try_into().ok().filter(|&class| class < app.settings.size_classes),
        pinned_version: Some(VersionNumber(row.count("app_version_num"))).filter(|number| number.0 > 0),
        bandwidth: row.size("rsc_bandwidth_bound"),
        target,
        quorum_if_untrusted: app.adaptive_quorum(replicas, target),
        ..JobAttributes::default()
    };
    let name = row.text("name");
    // `store_workunits` fills in the batch.
    let batch = BatchId(0);
    let attributes = attributes.into();
    let layout = layout.into();
    let spec = NamedJob { name, app: app.id, batch, quorum, replicas, limits, cost, attributes, layout, payload };
    Some((spec, deletable.flat_map(|file| file.stored_names()).collect()))
}

fn read_target(assignment: &BoincRow) -> Option<JobTarget> {
    let id = assignment.integer("target_id");
    match assignment.integer("target_type") {
        1 => Some(JobTarget::Host(HostId(id))),
        2 => Some(JobTarget::User(UserId(id))),
        3 => Some(JobTarget::Team(TeamId(id))),
        _ => None,
    }
}
