//! Builds a job's layout from its output template and the options that concern its files.

use super::{Conventions, DEFAULT_MAX_OUTPUT_BYTES, JobSpec};
use muster_config::templates::OutputTemplate;
use muster_protocol::files::{Layout, OutputSpec};
use muster_wrapper::output_names::is_packed;

#[derive(Default)]
pub(in crate::operations) struct FileOptions<'a> {
    /// The names of the outputs that no template describes.
    pub(in crate::operations) outputs: Vec<&'a String>,
    /// The size limit of every output, including the template's.
    pub(in crate::operations) max_output: Option<u64>,
    pub(in crate::operations) optional: &'a [String],
    pub(in crate::operations) no_validate: &'a [String],
    pub(in crate::operations) stdout: Option<&'a String>,
    pub(in crate::operations) sticky: bool,
    pub(in crate::operations) columns: &'a [String],
}

impl JobSpec<'_> {
    pub(super) fn layout(&self, conventions: &Conventions) -> Layout {
        let FileOptions { max_output, optional, no_validate, stdout, sticky, columns, .. } = self.files;
        let mut layout = self.output_template.map(template_layout).unwrap_or_default();
        layout.outputs.extend(self.files.outputs.iter().map(|&name| OutputSpec {
            name: name.clone(),
            max_size: DEFAULT_MAX_OUTPUT_BYTES,
            packed: is_packed(name),
            ..OutputSpec::default()
        }));
        for output in &mut layout.outputs {
            output.max_size = max_output.unwrap_or(output.max_size);
            output.optional |= optional.contains(&output.name);
            output.uncompared |= no_validate.contains(&output.name);
        }
        layout.reported_later &= conventions.allows_late_reports;
        Layout { sticky, stdout: stdout.cloned(), columns: columns.into(), ..layout }
    }
}

/// Returns the layout that an output template describes. It has no inputs.
pub fn template_layout(template: &OutputTemplate) -> Layout {
    let outputs = template.files.iter().map(|file| OutputSpec {
        name: file.open_name.clone(),
        max_size: file.max_size,
        optional: file.optional,
        uncompared: file.no_validate,
        linked: !file.copy,
        gzip_when_done: file.gzip,
        suffix: file.suffix.clone(),
        packed: false,
    });
    Layout { outputs: outputs.collect(), reported_later: !template.report_immediately, ..Layout::default() }
}
