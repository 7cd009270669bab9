//! Finds problems in a project that reading each of its files alone does not reveal.

use crate::error::Result;
use crate::folder::Keys;
use crate::mail::Mailer;
use crate::{Project, certificate};
use muster_config::{CONFIG_FILE, LIMITS_FILE};
use muster_db::Location;
use std::os::unix::fs::PermissionsExt;

impl Project {
    /// Returns warnings where the files and the database disagree, or where the setup is unfit for public use.
    pub async fn setup_warnings(&self) -> Result<Vec<String>> {
        let project_config = self.project_config();
        let apps = self.database.snapshot().await?.apps().await?;
        let mut warnings = self.site_warnings().await;
        if let Err(error) = self.database.read().await?.check_encoding().await {
            warnings.push(format!("{error}, and move the project there with `muster backup` and `muster restore`"));
        }
        warnings.extend(self.check_master_url().await.err().map(|error| format!("{error:#}")));
        warnings.extend(self.trigger_warnings());
        warnings.extend(self.damage_warning().await?);
        warnings.extend(crate::scripts::daemons::unserved_host_warnings(self).await?);
        for (app, version) in apps.values().flat_map(|app| app.live_versions().map(move |version| (app, version))) {
            if let Err(error) = project_config.classes.check_defined(&version.plan_class) {
                warnings.push(format!("{} {} is sent to no host: {error}", app.name, version.number));
            }
        }
        for name in project_config.limits.apps.keys().filter(|&name| apps.values().all(|app| app.name != *name)) {
            warnings.push(format!("{LIMITS_FILE} limits the app {name:?}, which does not exist; correct its name"));
        }
        Ok(warnings)
    }

    /// Returns warnings about secrets that other users can read, and about broken mail settings, certificates or terms.
    async fn site_warnings(&self) -> Vec<String> {
        let config = self.config();
        let site = &config.site;
        let mut secrets = Vec::from(Keys::secret_files(&self.folder));
        secrets.extend(site.tls.as_ref().map(|tls| self.folder.join(&tls.key)));
        let addresses = [config.database_url.as_ref(), site.mail.as_ref().map(|mail| &mail.server)];
        // An address with an `@` may hold a password.
        if addresses.into_iter().flatten().any(|url| url.contains('@')) {
            secrets.push(self.folder.join(CONFIG_FILE));
        }
        if let Ok(Location::Sqlite(path)) = Location::parse(config.database_url.as_deref(), &self.folder) {
            secrets.push(path);
        }
        secrets.retain(|path| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0));
        let readable =
            secrets.iter().map(|path| format!("other users may read {}; run `chmod 600` on it", path.display()));
        let broken = [
            site.mail.as_ref().and_then(|mail| Mailer::new(mail).err()),
            site.tls.as_ref().and_then(|tls| {
                certificate::read(&self.folder, tls).and_then(|pem| certificate::acceptor(tls, &pem)).err()
            }),
            self.terms().await.err().map(Into::into),
        ];
        readable.chain(broken.into_iter().flatten().map(|error| format!("{error:#}"))).collect()
    }
}
