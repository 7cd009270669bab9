//! Takes up changes to `config.xml` while the server runs.

use super::Project;
use muster_config::{CONFIG_FILE, Config};
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use tracing::{error, info, warn};

const POLL: Duration = Duration::from_millis(250);

impl Project {
    /// Never returns.
    pub(crate) async fn follow_config(&self) {
        let path = self.folder.join(CONFIG_FILE);
        let (mut seen, mut applied) = (None, None);
        loop {
            tokio::time::sleep(POLL).await;
            let text = Some(tokio::fs::read(&path).await.ok());
            // Content that is the same twice running is not an editor's half-written file.
            if text == seen && text != applied {
                self.reload_config(applied.is_some());
                applied.clone_from(&text);
            }
            seen = text;
        }
    }

    fn reload_config(&self, edited: bool) {
        let (read, warnings) = match muster_config::load(&self.folder.join(CONFIG_FILE)) {
            Ok(loaded) => loaded,
            Err(errors) => return error!("keeping the last good configuration: {errors}"),
        };
        let Config { master_url, database_url, storage_url, .. } = Config::clone(&self.config());
        let config = Config { master_url, database_url, storage_url, ..read.clone() };
        if config != read {
            warn!("a change of <master_url>, <database_url> or <storage_url> takes effect only after a restart");
        }
        if edited || config != *self.config() {
            warnings.iter().for_each(|warning| warn!("{warning}"));
            *self.config.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(config);
            info!("reread {CONFIG_FILE}");
        }
    }
}
