//! Finds the outputs that uploads name.

use super::outputs::{OUTPUT_COLUMNS, read_key, read_output, read_record};
use crate::driver::{Row, RowSet};
use crate::session::submission_info::{LIMITS_REVISION_COLUMN, SubmissionInfo};
use crate::{OutputKey, Result, Session, StoredOutput};
use muster_protocol::group::{GroupToken, MAX_RESULTS_BYTES, RESULTS_POSITION};
use muster_protocol::names::OutputName;
use muster_validator::InstanceState;

/// What is known of the output that an upload names.
pub struct UploadTarget {
    pub key: OutputKey,
    /// The highest of `certified_sizes`.
    pub max_size: u64,
    /// Every size limit that the output has had. The host's certificate names one of them.
    pub certified_sizes: Vec<u64>,
    pub state: InstanceState,
    pub stored: Option<StoredOutput>,
    /// The upload certificate that BOINC issued for an imported output. It may be empty.
    pub imported_certificate: Option<String>,
    /// Other instances' outputs whose chunks this one may share. See [`Session::add_peers`].
    pub peers: Vec<(OutputKey, StoredOutput)>,
}

/// Selects the members of groups that await a report. It repeats the condition of the index `instances_by_group`.
pub(crate) const AWAITED_MEMBER: &str = "group_place IS NOT NULL AND (state = 'in_progress' OR state = 'no_reply')";

impl Session {
    /// Returns the target for each name, or `None` where no instance was sent with exactly that output.
    pub async fn upload_targets(&mut self, names: &[&str]) -> Result<Vec<Option<UploadTarget>>> {
        let find = format!("SELECT {LIMITS_REVISION_COLUMN}, place, jobs.id AS job_id, given.number, given.position, submission_id, state, {OUTPUT_COLUMNS}, content
            FROM given CROSS JOIN jobs CROSS JOIN instances
            LEFT JOIN outputs ON outputs.job_id = jobs.id AND outputs.number = given.number AND outputs.position = given.position
            WHERE jobs.name = given.name AND instances.job_id = jobs.id AND instances.number = given.number
                AND upload_token = given.token AND group_place IS NULL");
        let parsed = names.iter().enumerate().filter_map(|(index, name)| Some((index, OutputName::parse(name)?)));
        let parsed = Vec::from_iter(parsed);
        let set = RowSet::of(&parsed)
            .column("place", |&(index, _)| index)
            .column("name", |(_, output)| &output.job)
            .column("number", |(_, output)| output.instance)
            .column("token", |(_, output)| output.token)
            .column("position", |(_, output)| output.position);
        let mut targets: Vec<_> = names.iter().map(|_| None).collect();
        let rows = self.query_set(&find, set).await?;
        self.note_limits_revision(rows.first())?;
        for row in rows {
            targets[row.get::<u64>("place")? as usize] = self.read_target(&row, None).await?;
        }
        let find = format!("SELECT place, instances.job_id, instances.number, given.position, state, {OUTPUT_COLUMNS}, content
            FROM given CROSS JOIN instances LEFT JOIN outputs
                ON outputs.job_id = instances.job_id AND outputs.number = instances.number AND outputs.position = given.position
            WHERE upload_token = given.token AND {AWAITED_MEMBER} AND group_place = 0");
        let groups =
            Vec::from_iter(parsed.iter().filter_map(|(index, output)| Some((*index, GroupToken::of_output(output)?))));
        let set = RowSet::of(&groups)
            .column("place", |&(index, _)| index)
            .column("token", |(_, token)| token.0)
            .column("position", |_| RESULTS_POSITION);
        for row in self.query_set(&find, set).await? {
            targets[row.get::<u64>("place")? as usize] = Some(target_with_limits(&row, vec![MAX_RESULTS_BYTES], None)?);
        }
        let find = format!("SELECT place, old.job_id, old.number, old.position, certificate, submission_id, state, {OUTPUT_COLUMNS}, content
            FROM given CROSS JOIN imported_outputs AS old CROSS JOIN jobs CROSS JOIN instances
            LEFT JOIN outputs ON outputs.job_id = old.job_id AND outputs.number = old.number AND outputs.position = old.position
            WHERE old.name = given.name AND jobs.id = old.job_id AND instances.job_id = old.job_id AND instances.number = old.number");
        let others: Vec<_> = names.iter().enumerate().filter(|&(index, _)| targets[index].is_none()).collect();
        let set = RowSet::of(&others).column("place", |&(index, _)| index).column("name", |&(_, name)| *name);
        for row in self.query_set(&find, set).await? {
            targets[row.get::<u64>("place")? as usize] = self.read_target(&row, Some(row.get("certificate")?)).await?;
        }
        Ok(targets)
    }

    async fn read_target(&mut self, row: &Row, imported_certificate: Option<String>) -> Result<Option<UploadTarget>> {
        let (_, position) = read_key(row)?;
        let SubmissionInfo { layout, attributes, .. } = self.submission_info(row.get("submission_id")?).await?;
        let Some(output) = layout.outputs.get(position as usize) else { return Ok(None) };
        let sizes = attributes.output_limits(position as usize, output.max_size).collect();
        target_with_limits(row, sizes, imported_certificate).map(Some)
    }

    /// Gives each target the complete outputs in its position that the job's other instances still need.
    pub async fn add_peers(&mut self, targets: &mut [&mut UploadTarget]) -> Result<()> {
        let find = format!(
            "SELECT place, outputs.job_id, outputs.number, position, {OUTPUT_COLUMNS}
            FROM given CROSS JOIN outputs CROSS JOIN instances
            WHERE outputs.job_id = given.job AND position = given.wanted AND outputs.number <> given.own
                AND sha256 IS NOT NULL AND NOT deleted AND instances.job_id = given.job AND instances.number = outputs.number
                AND state IN ('in_progress', 'no_reply', 'unchecked', 'inconclusive')"
        );
        let keys = Vec::from_iter(targets.iter().map(|target| target.key).enumerate());
        let set = RowSet::of(&keys)
            .column("place", |&(index, _)| index)
            .column("job", |(_, (instance, _))| instance.job)
            .column("own", |(_, (instance, _))| instance.number)
            .column("wanted", |&(_, (_, position))| position);
        for row in self.query_set(&find, set).await? {
            targets[row.get::<u64>("place")? as usize].peers.push((read_key(&row)?, read_record(&row)?));
        }
        Ok(())
    }
}

fn target_with_limits(
    row: &Row,
    certified_sizes: Vec<u64>,
    imported_certificate: Option<String>,
) -> Result<UploadTarget> {
    let stored = row.optional::<String>("md5")?.map(|_| read_output(row)).transpose()?;
    let max_size = certified_sizes.iter().copied().fold(0, u64::max);
    Ok(UploadTarget {
        key: read_key(row)?,
        max_size,
        certified_sizes,
        state: row.get("state")?,
        stored,
        imported_certificate,
        peers: Vec::new(),
    })
}
