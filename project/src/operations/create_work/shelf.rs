//! Finds and caches an app's templates, so that each file is read once.

use crate::Project;
use anyhow::{Result, anyhow};
use muster_config::templates::{InputTemplate, OutputTemplate};
use muster_config::{Diagnostic, Diagnostics};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const TEMPLATE_FOLDER: &str = "templates";

/// A cache of an app's input and output templates.
pub struct TemplateShelf {
    project: PathBuf,
    /// Whether a path that is not found in the project's folder is also tried from the current folder.
    or_current: bool,
    inputs: Kind<InputTemplate>,
    outputs: Kind<OutputTemplate>,
}

struct Kind<T> {
    /// The path of the app's own template, relative to the project's folder.
    usual: String,
    word: &'static str,
    read: fn(&str, &mut Diagnostics) -> Option<T>,
    known: HashMap<String, Arc<T>>,
    warnings: Vec<Diagnostic>,
}

impl TemplateShelf {
    /// Creates a cache for the command line, which also looks for templates in the current folder.
    pub fn new(project: &Project, app: &str) -> TemplateShelf {
        TemplateShelf { or_current: true, ..TemplateShelf::within(project, app) }
    }

    /// Creates a cache that looks for templates only in the project's folder.
    pub fn within(project: &Project, app: &str) -> TemplateShelf {
        TemplateShelf {
            project: project.folder.clone(),
            or_current: false,
            inputs: Kind::new(format!("{TEMPLATE_FOLDER}/{app}_in"), "input", InputTemplate::read),
            outputs: Kind::new(format!("{TEMPLATE_FOLDER}/{app}_out"), "output", OutputTemplate::read),
        }
    }

    /// Returns the input template at `path`, relative to the project's folder, or the app's own if `path` is `None`.
    pub fn input(&mut self, path: Option<&str>) -> Result<Arc<InputTemplate>> {
        self.inputs.get(&self.project, path, self.or_current)
    }

    pub fn output(&mut self, path: Option<&str>) -> Result<Arc<OutputTemplate>> {
        self.outputs.get(&self.project, path, self.or_current)
    }

    /// Whether the app has its own input template and its own output template, in that order.
    pub fn has_own(&self) -> [bool; 2] {
        [&self.inputs.usual, &self.outputs.usual].map(|path| self.project.join(path).exists())
    }

    /// Returns the warnings about the templates read so far.
    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.inputs.warnings.iter().chain(&self.outputs.warnings)
    }
}

impl<T> Kind<T> {
    fn new(usual: String, word: &'static str, read: fn(&str, &mut Diagnostics) -> Option<T>) -> Kind<T> {
        Kind { usual, word, read, known: HashMap::new(), warnings: Vec::new() }
    }

    fn get(&mut self, project: &Path, given: Option<&str>, search_current_folder: bool) -> Result<Arc<T>> {
        let name = given.unwrap_or(&self.usual);
        if let Some(template) = self.known.get(name) {
            return Ok(template.clone());
        }
        let from_current = given.filter(|_| search_current_folder).map(PathBuf::from);
        let path = [project.join(name)].into_iter().chain(from_current).find(|path| path.exists());
        let path = path.ok_or_else(|| {
            anyhow!(
                "the project has no {} template {name}; write it, or name another from the project's folder",
                self.word
            )
        })?;
        let (template, warnings) = muster_config::load(path.strip_prefix(".").unwrap_or(&path), self.read)?;
        // Warnings reach remote submitters, who must not learn the project's path.
        self.warnings.extend(warnings.iter().map(|warning| Diagnostic { file: name.into(), ..warning.clone() }));
        Ok(self.known.entry(name.into()).or_insert(Arc::new(template)).clone())
    }
}
