//! Describes a host as a plan class sees it.

use muster_protocol::UserId;
use muster_protocol::request::HostProfile;
use muster_protocol::xml::Document;

#[derive(Clone, Copy, Debug)]
pub struct CandidateHost<'a> {
    pub profile: &'a HostProfile,
    /// The first of the host's platforms that the project knows.
    pub platform: &'a str,
    /// The cores that may be used.
    pub cores: u32,
    /// The bytes of RAM that may be used.
    pub memory: u64,
    /// The speed of one core, as the host claims it but at most a little above the project's 95th percentile.
    pub cpu_flops: f64,
    pub user: UserId,
    /// The XML of the owner's project preferences for the host's venue. It may be empty.
    pub project_preferences: &'a str,
}

impl CandidateHost<'_> {
    pub(crate) fn runs_os(&self, system: &str) -> bool {
        self.profile.os_name.contains(system)
    }

    pub(crate) fn has_vm_acceleration(&self) -> bool {
        let features = &self.profile.cpu_features;
        (features.contains("vmx") || features.contains("svm")) && !self.profile.vm_extensions_disabled
    }

    /// Returns the text of the first element with this name in the project preferences, at any depth.
    pub(crate) fn preference(&self, name: &str) -> Option<String> {
        let start = self.project_preferences.find(&format!("<{name}>"))?;
        let rest = &self.project_preferences[start..];
        let end_tag = format!("</{name}>");
        let element = &rest[..rest.find(&end_tag)? + end_tag.len()];
        Some(Document::read_fragment(element.as_bytes()).ok()?.root().string(name))
    }
}
