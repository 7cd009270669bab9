//! All of muster's SQL, shared by SQLite and PostgreSQL. What differs between them is in `seam`.
//!
//! Statements take and return sets. Writers lock in one order: hosts, users, teams, jobs, records, apps, credit,
//! submissions, queues, batches, associations, the catalog's revisions and the counts of activity, with each id counter
//! just before the rows that it numbers.
//!
//! Internal to muster: nothing here is a stable interface.

mod activity;
mod addresses;
mod apps;
mod audit;
mod backup_holds;
mod backups;
mod batches;
mod broadcasts;
mod catalog;
mod commons;
mod counters;
mod credit;
mod daemons;
mod damaged_downloads;
mod details;
mod downloads;
mod due;
mod erasure;
mod error;
mod export;
mod history;
mod host_listings;
mod hosts;
pub mod import;
mod instance_listings;
mod job_changes;
mod jobs;
mod leaders;
mod ledger;
mod named_batches;
mod named_downloads;
mod named_jobs;
mod new_rows;
mod news;
mod outputs;
mod pace;
mod passes;
mod placements;
mod project;
mod purge;
mod queues;
mod receipts;
mod records;
mod restoring;
mod seam;
mod shares;
mod site_status;
mod status;
mod submissions;
mod submitter_accounts;
mod tasks;
mod teams;
mod tokens;
mod trickles;
mod troubles;
mod users;
mod worker;

pub use activity::{Count, Measure, Span};
pub use addresses::Addresses;
pub use audit::Breach;
pub use backups::StoredContent;
pub use batches::Batch;
pub use catalog::CachedCatalog;
pub use credit::{Account, AppCredit, Payee};
pub use damaged_downloads::DamagedDownload;
pub use details::{InstanceDetails, JobDetails};
pub use due::{JobFilter, Stretch};
pub use error::Error;
pub use export::{ExportTotals, ExportedHost};
pub use history::Sending;
pub use host_listings::{HostListing, HostOrder};
pub use hosts::KnownHost;
pub use instance_listings::{InstanceFilter, InstanceListing};
pub use leaders::Place;
pub use ledger::Entry;
pub use named_batches::{BatchState, BatchTotals, NamedBatch};
pub use named_jobs::{NamedJob, NotAdded};
pub use news::News;
pub use outputs::{Chunk, OutputKey, StoredOutput, UploadTarget};
pub use pace::Pace;
pub use passes::{Pass, PassKind};
pub use receipts::Receipt;
pub use restoring::Restoring;
pub use seam::{Database, Location, MIGRATIONS, Migration, Session, Step, Table, Upgrade};
pub use shares::Submitter;
pub use site_status::{AppActivity, Population, SiteStatus};
pub use status::{Backlog, Status};
pub use submissions::{Draft, Terms};
pub use submitter_accounts::SubmitterAccount;
pub use tasks::{FailedInstance, TaskRecord};
pub use teams::{TeamDetails, TeamListing};
pub use trickles::StoredTrickle;
pub use troubles::Trouble;
pub use users::{Credentials, NewUser, SealedKeys, UserListing};
pub use worker::Worker;

pub type Result<T> = std::result::Result<T, Error>;
