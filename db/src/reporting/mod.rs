//! Listings and counts for pages, commands and exports.

pub(crate) mod activity;
pub(crate) mod audit;
mod audit_totals;
pub(crate) mod census;
pub(crate) mod export;
pub(crate) mod host_listings;
pub(crate) mod instance_listings;
pub(crate) mod sent_instances;
pub(crate) mod site_status;
pub(crate) mod status;
