//! Where an environment's Python keeps its modules, and the commands that start its scripts.

use super::layout::{Content, Entry, Layout};
use super::micromamba::Record;
use super::platform::Platform;
use crate::error::{Result, bail};
use muster_wrapper::conda_manifest::PrefixMode;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::path::Path;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// conda's own placeholder, which the scripts of noarch packages may hold already.
const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";
/// The program with which pip starts a script on Windows. It runs the zip file that is appended to it.
const LAUNCHER: &str = "pip/_vendor/distlib/t64.exe";

pub(super) struct Python {
    pub(super) version: String,
    pub(super) site_packages: String,
    /// The text of each command's script, after its `#!` line.
    scripts: BTreeMap<String, Vec<u8>>,
}

impl Python {
    /// `index` is the content of the package's `index.json`.
    pub(super) fn new(record: &Record, index: &serde_json::Value, platform: Platform) -> Python {
        let minor_version = record.version.split('.').take(2).collect::<Vec<_>>().join(".");
        let site_packages = match index["python_site_packages_path"].as_str() {
            _ if platform.is_windows() => "Lib/site-packages".into(),
            Some(path) => path.into(),
            None => format!("lib/python{minor_version}/site-packages"),
        };
        Python { version: record.version.clone(), site_packages, scripts: BTreeMap::new() }
    }

    /// Adds the command of a definition such as `name = module:function`.
    pub(super) fn add_entry_point(&mut self, definition: &str) {
        let Some((name, target)) = definition.split_once('=') else { return };
        let Some((module, function)) = target.split_once(':') else { return };
        // The names of extras may follow, in brackets.
        let function = function.split('[').next().unwrap_or(function).trim();
        let imported = function.split('.').next().unwrap_or(function);
        let module = module.trim();
        let script = format!(
            "import sys\nfrom {module} import {imported}\nif __name__ == '__main__':\n    sys.exit({function}())\n"
        );
        self.scripts.insert(name.trim().into(), script.into());
    }

    /// Adds the command `name` if `file` is a Python script, and returns whether it is.
    pub(super) fn add_script(&mut self, name: &str, file: &Path) -> Result<bool> {
        let mut reader = BufReader::new(fs::File::open(file)?);
        let mut line = Vec::new();
        reader.by_ref().take(1024).read_until(b'\n', &mut line)?;
        let is_python = line.starts_with(b"#!") && memchr::memmem::find(&line, b"python").is_some();
        if is_python {
            let mut script = Vec::new();
            reader.read_to_end(&mut script)?;
            self.scripts.insert(name.into(), script);
        }
        Ok(is_python)
    }

    pub(super) fn write_commands(&self, layout: &mut Layout) -> Result<()> {
        let entry = |bytes, mode| Entry {
            content: Content::Generated(bytes),
            placeholder: Some((PLACEHOLDER.into(), mode)),
            package: String::new(),
        };
        let folder = layout.platform.scripts_folder();
        let python = if layout.platform.is_windows() { "python.exe" } else { "bin/python" };
        for (name, script) in &self.scripts {
            let text = [format!("#!{PLACEHOLDER}/{python}\n").as_bytes(), script].concat();
            layout.add(&format!("{folder}/{name}"), entry(text, PrefixMode::Text))?;
            if layout.platform.is_windows() {
                let launcher = self.launcher(layout, script)?;
                layout.add(&format!("{folder}/{name}.exe"), entry(launcher, PrefixMode::Launcher))?;
            }
        }
        Ok(())
    }

    fn launcher(&self, layout: &Layout, script: &[u8]) -> Result<Vec<u8>> {
        let found = layout.entries.get(&format!("{}/{LAUNCHER}", self.site_packages));
        let Some(Content::File(program)) = found.map(|entry| &entry.content) else {
            bail!(Invalid, "Python's commands need pip's launcher on Windows; add pip to the dependencies");
        };
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("__main__.py", SimpleFileOptions::default())?;
        zip.write_all(script)?;
        let shebang = format!("#!\"{PLACEHOLDER}\\python.exe\"\n");
        Ok([fs::read(program)?, shebang.into(), zip.finish()?.into_inner()].concat())
    }
}
