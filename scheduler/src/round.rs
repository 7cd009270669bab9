//! Holds the read-only inputs of a round, which is a group of requests that are decided in one transaction.

use crate::Catalog;
use muster_model::ProjectConfig;
use muster_plan_classes::PlanClasses;
use muster_protocol::Time;

/// The context that all the requests of a round share.
#[derive(Clone, Copy)]
pub struct RoundContext<'a> {
    pub project_config: &'a ProjectConfig,
    pub catalog: &'a Catalog,
    pub code_sign_key: &'a str,
    pub now: Time,
}

impl<'a> RoundContext<'a> {
    pub(crate) fn classes(&self) -> &'a PlanClasses {
        &self.project_config.classes
    }

    /// Whether the instances of a job are kept to different computers and networks. An admin who lets one host have
    /// several instances of a job has chosen otherwise.
    pub fn separates_replicas(&self) -> bool {
        let config = &self.project_config.config;
        config.is_public() && (config.dispatch.one_per_user || config.dispatch.one_per_host)
    }
}
