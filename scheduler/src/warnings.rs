//! Adds the warnings that a host receives whether or not it gets work.

use crate::Visit;
use muster_protocol::reply::Message;
use muster_protocol::units::{client_text, span_text};
use std::time::Duration;

const LAST_DAYS: Duration = Duration::from_secs(3 * 86_400);

impl Visit<'_> {
    pub(crate) fn warn(&mut self) {
        let profile = &self.request.profile;
        let now = self.setting.now;
        let mut messages = Vec::new();
        if let Some((version, from)) = self.config().gate.coming_min_client
            && profile.client_version < version
            && now < from
        {
            let version = client_text(version);
            let left = from.since(now);
            let text =
                format!("In {} this project will need BOINC {version}. Please upgrade.", span_text(left.as_secs_f64()));
            messages.push(Message { notice: left <= LAST_DAYS, text });
        }
        for (value, subject) in [(&profile.cpu_vendor, "processor's vendor"), (&profile.os_name, "operating system")] {
            if value.is_empty() {
                messages.push(Message::notice(format!(
                    "This computer did not report its {subject}, so some tasks may not suit it."
                )));
            }
        }
        let apps = &self.setting.catalog.apps;
        let mut own_apps = self.request.situation.own_versions.iter().map(|version| &version.app);
        if let Some(unknown) = own_apps.find(|&name| !apps.values().any(|app| app.name == *name)) {
            messages.push(Message::notice(format!(
                "app_info.xml names the app {unknown:?}, which this project does not have."
            )));
        }
        self.served.reply.messages.extend(messages);
    }
}
