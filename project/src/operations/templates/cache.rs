//! Finds and caches an app's templates, so that each file is read once.

use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::Result;
use muster_config::templates::{InputTemplate, OutputTemplate};
use muster_config::{Diagnostic, Diagnostics};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const TEMPLATE_FOLDER: &str = "templates";

/// A cache of an app's input and output templates.
pub struct TemplateCache {
    project: PathBuf,
    /// Whether a path that is not found in the project's folder is also tried from the current folder.
    search_current_folder: bool,
    inputs: TemplateLoader<InputTemplate>,
    outputs: TemplateLoader<OutputTemplate>,
}

struct TemplateLoader<T> {
    /// The path of the app's own template, relative to the project's folder.
    default_path: String,
    kind: &'static str,
    read: fn(&str, &mut Diagnostics) -> Option<T>,
    cache: HashMap<String, Arc<T>>,
    warnings: Vec<Diagnostic>,
}

impl TemplateCache {
    /// Creates a cache for the command line, which also looks for templates in the current folder.
    pub fn new(project: &Project, app: &str) -> TemplateCache {
        TemplateCache { search_current_folder: true, ..TemplateCache::project_only(project, app) }
    }

    /// Creates a cache that looks for templates only in the project's folder.
    pub fn project_only(project: &Project, app: &str) -> TemplateCache {
        TemplateCache {
            project: project.folder.clone(),
            search_current_folder: false,
            inputs: TemplateLoader::new(format!("{TEMPLATE_FOLDER}/{app}_in"), "input", InputTemplate::read),
            outputs: TemplateLoader::new(format!("{TEMPLATE_FOLDER}/{app}_out"), "output", OutputTemplate::read),
        }
    }

    /// Returns the input template at `path`, relative to the project's folder, or the app's own if `path` is `None`.
    pub fn input(&mut self, path: Option<&str>) -> Result<Arc<InputTemplate>> {
        self.inputs.get(&self.project, path, self.search_current_folder)
    }

    pub fn output(&mut self, path: Option<&str>) -> Result<Arc<OutputTemplate>> {
        self.outputs.get(&self.project, path, self.search_current_folder)
    }

    /// Whether the app has its own input template and its own output template, in that order.
    pub fn has_app_templates(&self) -> [bool; 2] {
        [&self.inputs.default_path, &self.outputs.default_path].map(|path| self.project.join(path).exists())
    }

    /// Returns the warnings about the templates read so far.
    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.inputs.warnings.iter().chain(&self.outputs.warnings)
    }
}

impl<T> TemplateLoader<T> {
    fn new(
        default_path: String,
        kind: &'static str,
        read: fn(&str, &mut Diagnostics) -> Option<T>,
    ) -> TemplateLoader<T> {
        TemplateLoader { default_path, kind, read, cache: HashMap::new(), warnings: Vec::new() }
    }

    fn get(&mut self, project: &Path, given: Option<&str>, search_current_folder: bool) -> Result<Arc<T>> {
        let name = given.unwrap_or(&self.default_path);
        if let Some(template) = self.cache.get(name) {
            return Ok(template.clone());
        }
        let from_current = given.filter(|_| search_current_folder).map(PathBuf::from);
        let path = [project.join(name)].into_iter().chain(from_current).find(|path| path.exists());
        let path = path.ok_or_else(|| {
            NotFound(format!(
                "the project has no {} template {name}; write it, or name another from the project's folder",
                self.kind
            ))
        })?;
        let (template, warnings) = muster_config::load(path.strip_prefix(".").unwrap_or(&path), self.read)?;
        // Warnings reach remote submitters, who must not learn the project's path.
        self.warnings.extend(warnings.iter().map(|warning| Diagnostic { file: name.into(), ..warning.clone() }));
        Ok(self.cache.entry(name.into()).or_insert(Arc::new(template)).clone())
    }
}
