//! The kinds of XML file that admins write, how each is recognized by its content, and where a project keeps it.

use muster_config::templates::{InputTemplate, OutputTemplate};
use muster_config::{
    CLASSES_FILE, CONFIG_FILE, Config, ConfigElement, DUMP_FILE, Diagnostics, DumpSpec, JobLimits, LIMITS_FILE,
    PROJECT_FILE, PreferencesFile, ProjectFile, VersionFile,
};
use muster_plan_classes::PlanClasses;

pub(super) struct XmlFileKind {
    pub(super) name: &'static str,
    /// A glob for files of this kind, relative to the project's folder.
    pub(super) glob: Option<&'static str>,
    /// The name of the root element, used to suggest a fix for a misspelled root.
    pub(super) root: &'static str,
    /// Tests whether a whole file looks like this kind. The first kind in `KINDS` that matches is used.
    pub(super) resembles: fn(&ConfigElement) -> bool,
    pub(super) read: fn(&str, &mut Diagnostics),
}

pub(super) const KINDS: &[XmlFileKind] = &[
    XmlFileKind {
        name: "plan_class_spec",
        glob: Some(CLASSES_FILE),
        root: "plan_classes",
        resembles: |file| has_any_child(file, &["plan_classes", "plan_class"]),
        read: |text, diagnostics| _ = PlanClasses::read(text, diagnostics),
    },
    XmlFileKind {
        name: "db_dump_spec",
        glob: Some(DUMP_FILE),
        root: DumpSpec::ROOT,
        resembles: |file| has_any_child(file, &[DumpSpec::ROOT, "enumeration"]),
        read: |text, diagnostics| _ = DumpSpec::read(text, diagnostics),
    },
    XmlFileKind {
        name: "config_aux",
        glob: Some(LIMITS_FILE),
        root: "config",
        resembles: |file| {
            let top = root_or_self(file, "config");
            has_any_child(top, &["max_jobs_in_progress"]) && !has_any_child(top, &["master_url"])
        },
        read: |text, diagnostics| _ = JobLimits::read(text, diagnostics),
    },
    XmlFileKind {
        name: "config",
        glob: Some(CONFIG_FILE),
        root: "boinc",
        resembles: |file| {
            has_any_child(root_or_self(file, "boinc"), &["config", "daemons", "daemon", "tasks", "task", "master_url"])
        },
        read: |text, diagnostics| _ = Config::read(text, diagnostics),
    },
    XmlFileKind {
        name: "project",
        glob: Some(PROJECT_FILE),
        root: ProjectFile::ROOT,
        resembles: |file| has_any_child(root_or_self(file, ProjectFile::ROOT), &["platform", "app"]),
        read: |text, diagnostics| _ = ProjectFile::read(text, diagnostics),
    },
    XmlFileKind {
        name: "version",
        glob: Some("apps/*/*/*/version.xml"),
        root: VersionFile::ROOT,
        resembles: |file| has_any_child(file, &[VersionFile::ROOT, "file"]),
        read: |text, diagnostics| _ = VersionFile::read(text, diagnostics),
    },
    XmlFileKind {
        name: "output_template",
        glob: Some("templates/*"),
        root: OutputTemplate::ROOT,
        resembles: OutputTemplate::resembles,
        read: |text, diagnostics| _ = OutputTemplate::read(text, diagnostics),
    },
    XmlFileKind {
        name: "input_template",
        glob: Some("templates/*"),
        root: InputTemplate::ROOT,
        resembles: InputTemplate::resembles,
        read: |text, diagnostics| _ = InputTemplate::read(text, diagnostics),
    },
    XmlFileKind {
        name: "project_preferences",
        glob: None,
        root: "project_preferences",
        resembles: |file| has_any_child(file, &["project_preferences"]),
        read: |text, diagnostics| _ = PreferencesFile::Project.read(text, diagnostics),
    },
    XmlFileKind {
        name: "global_preferences",
        glob: None,
        root: "global_preferences",
        resembles: |file| has_any_child(file, &["global_preferences"]),
        read: |text, diagnostics| _ = PreferencesFile::Computing.read(text, diagnostics),
    },
];

fn has_any_child(element: &ConfigElement, any_of: &[&str]) -> bool {
    any_of.iter().any(|name| element.child(name).is_some())
}

fn root_or_self<'a>(file: &'a ConfigElement, optional_root: &str) -> &'a ConfigElement {
    file.child(optional_root).unwrap_or(file)
}
