//! Makes every server use the master URL that clients are attached to, and moves the project to a new URL.

use crate::Project;
use crate::error::{Context, Result, ensure};
use muster_config::CONFIG_FILE;
use muster_db::MasterUrls;
use muster_protocol::{MasterUrl, Time};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

pub struct UrlChange {
    pub url: MasterUrl,
    /// An earlier URL that the database does not know of.
    pub from: Option<MasterUrl>,
    /// Stop answering at all earlier URLs.
    pub forget: bool,
}

/// Returns whether `new` differs from `old` only in using https instead of http.
pub fn is_https_upgrade(old: &str, new: &str) -> bool {
    old.strip_prefix("http://").is_some_and(|rest| new.strip_prefix("https://") == Some(rest))
}

pub fn former_urls(urls: &MasterUrls) -> Vec<MasterUrl> {
    urls.former.iter().filter_map(|url| url.parse().ok()).collect()
}

fn add_former(urls: &mut MasterUrls, old: &str, now: Time) {
    if old == urls.current || urls.former.iter().any(|known| known == old) {
        return;
    }
    if !is_https_upgrade(old, &urls.current) {
        urls.moved_at = Some(now.0);
    }
    urls.former.push(old.into());
}

fn move_to(urls: &mut MasterUrls, url: &MasterUrl, now: Time) {
    let old = std::mem::replace(&mut urls.current, url.to_string());
    urls.former.retain(|former| former != url.as_str());
    add_former(urls, &old, now);
}

impl Project {
    /// Stores the configured master URL if the project has none yet, or if it only switches to https. Fails if it
    /// differs from the stored URL in any other way.
    pub async fn claim_master_url(&self) -> Result<MasterUrls> {
        let url = &self.config().master_url;
        let stored = self.database.read().await?.master_urls().await?;
        let is_first_serve = stored.is_none();
        if let Some(urls) = stored.filter(|urls| urls.current == url.as_str()) {
            return Ok(urls);
        }
        // A server must also start while its database is read-only. `record_master_url` stores the URL later.
        if is_first_serve && self.database.check_writable().await.is_err() {
            return Ok(self.initial_urls());
        }
        let mut session = self.database.write().await?;
        let mut urls = session.master_urls().await?.unwrap_or_else(|| self.initial_urls());
        check_servable(&urls, url)?;
        move_to(&mut urls, url, crate::now());
        session.store_master_urls(&urls).await?;
        session.commit().await?;
        Ok(urls)
    }

    /// Fails if `serve` would refuse the configured URL.
    pub(crate) async fn check_master_url(&self) -> Result<()> {
        let stored = self.database.read().await?.master_urls().await?;
        stored.map_or(Ok(()), |urls| check_servable(&urls, &self.config().master_url))
    }

    /// Stores the configured master URL unless one is stored already. Used for a project whose clients were attached
    /// before muster first served it.
    pub async fn record_master_url(&self) -> Result<()> {
        let mut session = self.database.write().await?;
        if session.master_urls().await?.is_none() {
            session.store_master_urls(&self.initial_urls()).await?;
        }
        Ok(session.commit().await?)
    }

    /// Stores the new URL and writes it into `config.xml`. It is safe to repeat, for example in each further server's
    /// folder.
    pub async fn change_master_url(&self, change: &UrlChange) -> Result<MasterUrls> {
        let path = self.folder.join(CONFIG_FILE);
        let is_configured = self.config().master_url == change.url;
        let new_config = if is_configured { None } else { Some(config_with_url(&path, &change.url)?) };

        let mut session = self.database.write().await?;
        let mut urls = session.master_urls().await?.unwrap_or_else(|| self.initial_urls());
        move_to(&mut urls, &change.url, crate::now());
        if let Some(from) = &change.from {
            add_former(&mut urls, from.as_str(), crate::now());
        }
        if change.forget {
            urls = MasterUrls { current: urls.current, ..MasterUrls::default() };
        }
        session.store_master_urls(&urls).await?;
        session.commit().await?;

        if let Some(text) = new_config {
            replace_file(&path, &text).with_context(|| {
                format!("the project has moved, but {} cannot be written; set <master_url> there", path.display())
            })?;
        }
        Ok(urls)
    }

    fn initial_urls(&self) -> MasterUrls {
        MasterUrls { current: self.config().master_url.to_string(), ..MasterUrls::default() }
    }
}

fn check_servable(urls: &MasterUrls, url: &MasterUrl) -> Result<()> {
    let current = &urls.current;
    ensure!(
        current == url.as_str() || is_https_upgrade(current, url.as_str()),
        Conflict,
        "<master_url> in {CONFIG_FILE} is {url}, but this project's clients are attached to {current}. Restore that URL, or \
         move the project with `muster set-url {url}`; for a test copy, add --forget"
    );
    Ok(())
}

fn config_with_url(path: &Path, url: &MasterUrl) -> Result<String> {
    let text = muster_config::read_small_text(path).ok();
    text.and_then(|text| muster_config::with_master_url(&text, url)).with_context(|| {
        format!("cannot change {}; set <master_url> there yourself, then run this again", path.display())
    })
}

/// Replaces a file atomically, keeping its owner and mode. If `path` is a symlink, its target is replaced.
fn replace_file(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("the file has no parent folder")?)?;
    file.write_all(text.as_bytes())?;
    fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()))?;
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}
