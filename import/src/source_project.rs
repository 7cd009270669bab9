//! Reads the folder and the configuration of the BOINC project that is being imported.

use super::handlers;
use anyhow::{Context, Result, anyhow, ensure};
use muster_config::{CONFIG_FILE, Config, ConfigElement, DaemonAction};
use muster_db::import::{BoincAddress, BoincDatabase};
use muster_protocol::names::{hierarchy_folder, is_portable};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const SITE_SETTINGS_FILE: &str = "html/project/project.inc";

/// The folders and configuration of the BOINC project.
pub(super) struct SourceProject {
    pub(super) folder: PathBuf,
    pub(super) config_text: String,
    pub(super) config: Config,
    pub(super) downloads: PathBuf,
    pub(super) uploads: PathBuf,
    pub(super) keys: PathBuf,
    config_root: ConfigElement,
}

impl SourceProject {
    pub(super) fn open(folder: &Path) -> Result<SourceProject> {
        let path = folder.join(CONFIG_FILE);
        ensure!(path.exists(), "{} has no {CONFIG_FILE}; give the folder of the BOINC project", folder.display());
        let ((config_text, config, config_root), _) = muster_config::load(&path, |text, diagnostics| {
            let config = Config::read(text, diagnostics)?;
            Some((text.to_owned(), config, ConfigElement::read_inside(text, "boinc", diagnostics)?))
        })?;
        let folder = folder.canonicalize()?;
        let find = |name, default_name| find_folder(&folder, option(&config_root, name), name, default_name);
        let downloads = find("download_dir", "download")?;
        let uploads = find("upload_dir", "upload")?;
        let keys = find("key_dir", "keys")?;
        Ok(SourceProject { folder, config_text, config, downloads, uploads, keys, config_root })
    }

    pub(super) fn database_address(&self, given: Option<&str>) -> Result<BoincAddress> {
        if let Some(url) = given {
            return Ok(BoincAddress::parse(url)?);
        }
        let [host, user, password, name] =
            ["db_host", "db_user", "db_passwd", "db_name"].map(|name| option(&self.config_root, name));
        ensure!(!name.is_empty(), "its {CONFIG_FILE} has no <db_name>; give the database's address with --from");
        Ok(BoincAddress::from_parts(host, user, password, name))
    }

    /// Returns an output's path in the upload tree, or `None` if the name would lead out of the tree.
    pub(super) fn upload_path(&self, name: &str) -> Option<PathBuf> {
        is_portable(name).then(|| self.uploads.join(hierarchy_folder(name, self.config.fanout)).join(name))
    }

    /// Returns `config.xml` with absolute paths into the old `bin/` made relative. Otherwise a daemon would keep
    /// running the old project's tools on the old database.
    pub(super) fn config_for_new_folder(&self, notes: &mut Vec<String>) -> String {
        let mut text = self.config_text.clone();
        let old_folders =
            [self.folder.to_str().unwrap_or_default(), option(&self.config_root, "project_dir").trim_end_matches('/')];
        for old in BTreeSet::from(old_folders).into_iter().filter(|folder| folder.starts_with('/')) {
            text = text.replace(&format!("{old}/bin/"), "../bin/");
            let names_old_folder = |command: &str| command.replace(&format!("{old}/bin/"), "").contains(old);
            let running = self.config.daemons.iter().filter(|daemon| daemon.action() == DaemonAction::Run);
            for daemon in running.filter(|daemon| names_old_folder(&daemon.command)) {
                notes.push(format!("`{}` names the old project's folder; correct it in {CONFIG_FILE}", daemon.command));
            }
        }
        text
    }

    /// Returns the settings that muster keeps in `config.xml` but BOINC keeps elsewhere.
    pub(super) async fn derive_options(
        &self,
        boinc: &mut BoincDatabase,
        notes: &mut Vec<String>,
    ) -> Result<Vec<(&'static str, String)>> {
        let mut options = handlers::options(&self.config.daemons, notes);
        let consents = boinc.all("consent_type").await?;
        if consents.iter().any(|kind| kind.text("shortname") == "STATSEXPORT" && kind.flag("enabled")) {
            options.push(("export_needs_consent", "1".into()));
        }
        let settings = std::fs::read(self.folder.join(SITE_SETTINGS_FILE)).unwrap_or_default();
        let asks_for_code = |line: &str| line.trim_start().starts_with("define") && line.contains("INVITE_CODES");
        if String::from_utf8_lossy(&settings).lines().any(asks_for_code) {
            options.push(("invitation_required", "1".into()));
            notes.push(
                "signing up still needs a code, but the old codes no longer work; see `muster invitation`".into(),
            );
        }
        if !["", "0"].contains(&option(&self.config_root, "disable_web_account_creation")) {
            notes.push("muster has no <disable_web_account_creation>, so people can sign up on the site too".into());
        }
        let site = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
        for (name, url) in [("download_url", &self.config.download_url), ("upload_url", &self.config.upload_url)] {
            if let Some(url) = url.as_ref().filter(|url| site(url) != site(self.config.master_url.as_str())) {
                notes.push(format!("<{name}> is on another site than <master_url>, so make {url} lead to muster too"));
            }
        }
        Ok(options)
    }
}

fn option<'a>(config_root: &'a ConfigElement, name: &str) -> &'a str {
    let mut options = config_root.child("config").into_iter().flat_map(|section| &section.children);
    options.rfind(|option| option.name == name).map_or("", ConfigElement::text)
}

/// Finds a configured folder, trying several places. A project has often been moved or copied without updating its
/// `config.xml`.
fn find_folder(project: &Path, configured: &str, option: &str, default_name: &str) -> Result<PathBuf> {
    let named = (!configured.is_empty()).then_some(Path::new(configured));
    // BOINC's daemons run one level below the project's folder.
    let as_written = named.map(|path| project.join(path.strip_prefix("..").unwrap_or(path)));
    let within = named.and_then(Path::file_name).map(|name| project.join(name));
    let found = as_written.into_iter().chain(within).chain([project.join(default_name)]).find(|path| path.is_dir());
    let fix = format!("put it, or a link to it, at {}", project.join(default_name).display());
    let found = found.ok_or_else(|| anyhow!("the folder of <{option}> is not at {configured:?}; {fix}"))?;
    found.read_dir().with_context(|| format!("cannot read {}; run this as the project's user", found.display()))?;
    Ok(found.canonicalize()?)
}
