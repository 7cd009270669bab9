//! The kinds of XML file that admins write, how each is recognized by its content, and where a project keeps it.

use muster_config::templates::{InputTemplate, OutputTemplate};
use muster_config::{
    CLASSES_FILE, CONFIG_FILE, Config, DUMP_FILE, Diagnostics, DumpSpec, Element, JobLimits, LIMITS_FILE, PROJECT_FILE,
    PreferencesFile, ProjectFile, VersionFile,
};
use muster_plan_classes::Classes;

pub(super) struct Kind {
    pub(super) name: &'static str,
    /// A glob for files of this kind, relative to the project's folder.
    pub(super) place: Option<&'static str>,
    /// The name of the root element, used to suggest a fix for a misspelled root.
    pub(super) root: &'static str,
    /// Tests whether a whole file looks like this kind. The first kind in `KINDS` that matches is used.
    pub(super) resembles: fn(&Element) -> bool,
    pub(super) read: fn(&str, &mut Diagnostics),
}

pub(super) const KINDS: &[Kind] = &[
    Kind {
        name: "plan_class_spec",
        place: Some(CLASSES_FILE),
        root: "plan_classes",
        resembles: |file| has(file, &["plan_classes", "plan_class"]),
        read: |text, diagnostics| _ = Classes::read(text, diagnostics),
    },
    Kind {
        name: "db_dump_spec",
        place: Some(DUMP_FILE),
        root: DumpSpec::ROOT,
        resembles: |file| has(file, &[DumpSpec::ROOT, "enumeration"]),
        read: |text, diagnostics| _ = DumpSpec::read(text, diagnostics),
    },
    Kind {
        name: "config_aux",
        place: Some(LIMITS_FILE),
        root: "config",
        resembles: |file| {
            let top = inside(file, "config");
            has(top, &["max_jobs_in_progress"]) && !has(top, &["master_url"])
        },
        read: |text, diagnostics| _ = JobLimits::read(text, diagnostics),
    },
    Kind {
        name: "config",
        place: Some(CONFIG_FILE),
        root: "boinc",
        resembles: |file| has(inside(file, "boinc"), &["config", "daemons", "daemon", "tasks", "task", "master_url"]),
        read: |text, diagnostics| _ = Config::read(text, diagnostics),
    },
    Kind {
        name: "project",
        place: Some(PROJECT_FILE),
        root: ProjectFile::ROOT,
        resembles: |file| has(inside(file, ProjectFile::ROOT), &["platform", "app"]),
        read: |text, diagnostics| _ = ProjectFile::read(text, diagnostics),
    },
    Kind {
        name: "version",
        place: Some("apps/*/*/*/version.xml"),
        root: VersionFile::ROOT,
        resembles: |file| has(file, &[VersionFile::ROOT, "file"]),
        read: |text, diagnostics| _ = VersionFile::read(text, diagnostics),
    },
    Kind {
        name: "output_template",
        place: Some("templates/*"),
        root: OutputTemplate::ROOT,
        resembles: OutputTemplate::resembles,
        read: |text, diagnostics| _ = OutputTemplate::read(text, diagnostics),
    },
    Kind {
        name: "input_template",
        place: Some("templates/*"),
        root: InputTemplate::ROOT,
        resembles: InputTemplate::resembles,
        read: |text, diagnostics| _ = InputTemplate::read(text, diagnostics),
    },
    Kind {
        name: "project_preferences",
        place: None,
        root: "project_preferences",
        resembles: |file| has(file, &["project_preferences"]),
        read: |text, diagnostics| _ = PreferencesFile::Project.read(text, diagnostics),
    },
    Kind {
        name: "global_preferences",
        place: None,
        root: "global_preferences",
        resembles: |file| has(file, &["global_preferences"]),
        read: |text, diagnostics| _ = PreferencesFile::Computing.read(text, diagnostics),
    },
];

fn has(element: &Element, any_of: &[&str]) -> bool {
    any_of.iter().any(|name| element.child(name).is_some())
}

fn inside<'a>(file: &'a Element, optional_root: &str) -> &'a Element {
    file.child(optional_root).unwrap_or(file)
}
