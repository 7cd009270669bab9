//! Lists the warnings that a host receives whether or not it gets work.

use crate::request::RequestInputs;
use muster_protocol::reply::Message;
use muster_protocol::units::{client_version_text, duration_text};
use std::time::Duration;

const UPGRADE_NOTICE_PERIOD: Duration = Duration::from_secs(3 * 86_400);

pub(super) fn warnings(inputs: &RequestInputs<'_>) -> Vec<Message> {
    let profile = &inputs.request.profile;
    let now = inputs.round.now;
    let mut messages = Vec::new();
    if let Some((version, from)) = inputs.config().host_filter.announced_min_client
        && profile.client_version < version
        && now < from
    {
        let version = client_version_text(version);
        let left = from.since(now);
        let text =
            format!("In {} this project will need BOINC {version}. Please upgrade.", duration_text(left.as_secs_f64()));
        messages.push(Message { notice: left <= UPGRADE_NOTICE_PERIOD, text });
    }
    for (value, subject) in [(&profile.cpu_vendor, "processor's vendor"), (&profile.os_name, "operating system")] {
        if value.is_empty() {
            let text = format!("This computer did not report its {subject}, so some tasks may not suit it.");
            messages.push(Message::notice(text));
        }
    }
    let apps = &inputs.round.catalog.apps;
    let mut own_apps = inputs.request.host_state.anonymous_versions.iter().map(|version| &version.app);
    if let Some(unknown) = own_apps.find(|&name| !apps.values().any(|app| app.name == *name)) {
        let text = format!("app_info.xml names the app {unknown:?}, which this project does not have.");
        messages.push(Message::notice(text));
    }
    messages
}
