//! Reads `config_aux.xml`, which limits the instances that a host may have in progress, in total and for each app.

use crate::Diagnostics;
use crate::element::ConfigElement;
use crate::options::OptionReader;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobLimits {
    pub project: InProgressLimits,
    /// Each app's limits, by app name.
    pub apps: BTreeMap<String, InProgressLimits>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InProgressLimits {
    pub total: Option<InProgressLimit>,
    pub cpu: Option<InProgressLimit>,
    /// A limit that applies to each type of coprocessor separately.
    pub coprocessor: Option<InProgressLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InProgressLimit {
    /// Zero means no limit.
    pub instances: u32,
    pub per_device: bool,
}

impl JobLimits {
    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<JobLimits> {
        let top = &ConfigElement::read_inside(text, "config", diagnostics)?;
        if top.line == 0 && top.children.is_empty() {
            diagnostics.warning(0, "the file is empty, so it sets no limits", "check that it was saved, or remove it");
        }
        let mut options = OptionReader::new(top, diagnostics);
        let sections = options.all("max_jobs_in_progress");
        options.warn_of_unknown(&[]);
        sections.iter().for_each(|section| section.warn_of_stray_text(diagnostics));
        let mut limits = JobLimits::default();
        let mut seen = BTreeMap::new();
        for scope in sections.iter().flat_map(|section| &section.children) {
            let mut options = OptionReader::new(scope, diagnostics);
            let scope_limits = InProgressLimits::read(&mut options);
            let app = options.text("app_name");
            if let Some(line) = seen.insert((&scope.name, app.clone()), scope.line) {
                let problem = format!("this <{}> repeats the one on line {line}", scope.name);
                options.diagnostics.error(scope.line, problem, "merge them");
            }
            match (scope.name.as_str(), app) {
                ("project", _) => limits.project = scope_limits,
                ("app", Some(name)) => _ = limits.apps.insert(name, scope_limits),
                ("app", None) => options.diagnostics.error(scope.line, "<app> names no app", "add <app_name>"),
                (other, _) => options.diagnostics.error(
                    scope.line,
                    format!("<{other}> is not allowed here"),
                    "use <project> or <app>",
                ),
            }
            options.warn_of_unknown(&[]);
        }
        Some(limits)
    }
}

impl InProgressLimits {
    fn read(scope: &mut OptionReader<'_, '_>) -> InProgressLimits {
        let mut limit = |name| {
            let element = scope.take(name)?;
            let mut options = OptionReader::new(element, scope.diagnostics);
            if element.child("jobs").is_none() {
                options.diagnostics.error(element.line, format!("<{name}> has no number"), "add <jobs>N</jobs>");
            }
            let instances = options.count("jobs", 0..=u32::MAX);
            let per_device = options.flag("per_proc");
            if element.child("jobs").is_some() {
                options.warn_of_unknown(&[]);
            }
            Some(InProgressLimit { instances: instances?, per_device })
        };
        InProgressLimits { total: limit("total_limit"), cpu: limit("cpu_limit"), coprocessor: limit("gpu_limit") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(limits: &str) -> (JobLimits, Vec<String>) {
        let mut diagnostics = Diagnostics::new("aux".into());
        let read = JobLimits::read(
            &format!("<config><max_jobs_in_progress>\n{limits}</max_jobs_in_progress></config>"),
            &mut diagnostics,
        );
        (read.unwrap(), diagnostics.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn limits_are_read_by_scope_and_resource() {
        let (limits, diagnostics) = read(
            "<project><gpu_limit><jobs>3</jobs><per_proc/></gpu_limit></project>
             <app><app_name>a</app_name><total_limit><jobs>1</jobs></total_limit></app>",
        );
        assert_eq!(
            (limits.project.coprocessor, diagnostics),
            (Some(InProgressLimit { instances: 3, per_device: true }), vec![])
        );
        assert_eq!(
            limits.apps["a"],
            InProgressLimits {
                total: Some(InProgressLimit { instances: 1, per_device: false }),
                ..InProgressLimits::default()
            }
        );
    }

    #[test]
    fn a_limit_that_would_not_act_is_reported() {
        let check = |limits| read(limits).1.join("\n");
        assert_eq!(
            check("<project><cpu_limit>4</cpu_limit></project>"),
            "aux:2: <cpu_limit> has no number; add <jobs>N</jobs>"
        );
        assert!(check("<project><gpu_limt/></project>").ends_with("did you mean <gpu_limit>?"));
        assert!(check("<project/>\n<project/>").ends_with("repeats the one on line 2; merge them"));
        assert!(check("<app></app>").ends_with("add <app_name>"));
        let mut diagnostics = Diagnostics::new("aux".into());
        JobLimits::read("\n", &mut diagnostics);
        assert!(diagnostics.iter().any(|it| it.problem.contains("the file is empty")));
    }
}
