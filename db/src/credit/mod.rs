//! Credit: the ledger, the totals, and the statistics that credit is computed from.

pub(crate) mod host_app_versions;
pub(crate) mod leaderboards;
pub(crate) mod ledger;
pub(crate) mod totals;
