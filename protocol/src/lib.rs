//! BOINC's wire protocol, and the ids and units that every other crate shares. This crate does no I/O.
//!
//! Internal to muster: nothing here is a stable interface.

pub mod boinc_properties;
pub mod certificate;
pub mod client_paths;
pub mod codes;
pub mod command_line;
pub mod editable_preferences;
pub mod files;
pub mod group;
mod ids;
mod master_url;
pub mod names;
pub mod platforms;
pub mod preferences;
pub mod reply;
pub mod request;
mod resource;
pub mod signing;
pub mod text;
pub mod units;
pub mod upload;
pub mod web;
pub mod xml;

pub use ids::{
    AppId, AssociationId, BankId, BatchId, HostId, InstanceKey, JobId, QueueId, SubmissionId, SubmitterId, TeamId,
    TokenId, UserId, VersionId,
};
pub use master_url::{MasterUrl, MasterUrlError};
pub use resource::Resource;
pub use units::{Time, VersionNumber};

use md5::{Digest, Md5};

/// Lower-case hex MD5, the only form of it that clients compare correctly.
pub fn md5_hex(data: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(data))
}

/// Lets serde leave default values out of stored JSON.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
