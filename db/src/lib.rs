//! All of muster's SQL, shared by SQLite and PostgreSQL. What differs between them is in `seam`.
//!
//! Statements take and return sets. Writers lock in one order: hosts, jobs, records, queues, batches, credit, with
//! each id counter just before the rows that it numbers and the catalog's revisions last.
//!
//! Internal to muster: nothing here is a stable interface.

mod apps;
mod audit;
mod batches;
mod catalog;
mod commons;
mod credit;
mod error;
mod hosts;
mod job_changes;
mod jobs;
mod listings;
mod outputs;
mod project;
mod queues;
mod records;
mod seam;
mod status;
mod submissions;
mod trickles;
mod users;

pub use audit::Breach;
pub use batches::{Batch, FailedInstance, TaskRecord};
pub use catalog::CachedCatalog;
pub use error::Error;
pub use hosts::KnownHost;
pub use jobs::Due;
pub use listings::{InstanceFilter, InstanceListing, UserListing};
pub use outputs::{Chunk, OutputKey, StoredOutput, UploadTarget};
pub use seam::{Database, Location, Session};
pub use status::Status;
pub use submissions::{Draft, Terms};
pub use trickles::TrickleListing;
pub use users::{Credentials, NewUser};

pub type Result<T> = std::result::Result<T, Error>;
