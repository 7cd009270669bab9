//! Decides whether a submission's jobs may be sent in groups.

use super::Submission;
use crate::error::{Result, bail, ensure};
use muster_db::SubmissionSpec;
use muster_model::App;
use muster_validator::Grouping;

impl Submission {
    /// Returns how the jobs are grouped, or `None` if they go alone. Fails if a size is given for jobs that must.
    pub(super) fn grouping(&self, app: &App, spec: &SubmissionSpec, is_comparison: bool) -> Result<Option<Grouping>> {
        let attributes = &spec.attributes;
        let obstacles = [
            (self.broadcast, "`broadcast`, which gives each host one task"),
            (is_comparison, "a `scale` of several names, which times each task by itself"),
            (attributes.spread.is_some(), "tasks that are spread over `nodes`"),
            (attributes.is_exclusive(), "tasks that need a whole host"),
            (app.settings.non_cpu_intensive, "an app that is not CPU-intensive"),
            (
                spec.layout.outputs.iter().any(|output| output.linked || output.gzip_when_done),
                "a template whose outputs lack <copy_file/> or have <gzip_when_done/>",
            ),
        ];
        let obstacle = obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        match (self.group, obstacle) {
            (Grouping::Size(1), _) | (Grouping::Auto, Some(_)) => Ok(None),
            (Grouping::Size(_), Some(reason)) => bail!(Invalid, "`group` cannot go with {reason}; leave it out"),
            (Grouping::Auto, None) => Ok(Some(Grouping::Auto)),
            (size, None) => {
                let runs_groups = Vec::from_iter(self.versions_sent(app).map(|version| version.package.runs_groups()));
                ensure!(
                    runs_groups.is_empty() || runs_groups.contains(&true),
                    Invalid,
                    "only muster's current wrapper runs groups, and {} has no version with it; leave out `group`, or \
                     have the program added with `muster version add --wrap`",
                    app.name
                );
                Ok(Some(size))
            }
        }
    }

    /// Returns a warning if a size is given, and some of the jobs may be sent with a version that runs no groups.
    pub(super) fn ungrouped_version_warning(&self, app: &App) -> Option<String> {
        let Grouping::Size(2..) = self.group else { return None };
        let version = self.versions_sent(app).find(|version| !version.package.runs_groups())?;
        Some(format!(
            "{} {} for {} lacks muster's current wrapper, so its hosts get the tasks one by one despite `group`",
            app.name, version.number, version.platform
        ))
    }
}
