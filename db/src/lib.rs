//! All of muster's SQL, shared by SQLite and PostgreSQL. What differs between them is in `driver`.
//!
//! Statements take and return sets. Writers lock in one order: batch operations, hosts, users, teams, jobs, stages, records,
//! apps, credit, submissions, queues, batches, associations, versions, the catalog's revisions, accounts' records, the
//! totals of space and the counts of activity, with each id counter just before the rows that it numbers. Where submitters
//! have limits on running jobs, a writer that charges associations locks them before submissions.
//!
//! Some columns differ in name from the code: `tasks` counts jobs, `task` is a task number, `situation` is a host's
//! state, `traits` are a job's attributes, `particulars` its payload, and `likeness` a submission's similarity key.
//!
//! Internal to muster: nothing here is a stable interface.

mod accounts;
mod backup;
mod batches;
mod credit;
mod database;
mod driver;
mod error;
mod files;
pub mod import;
mod jobs;
mod measure;
mod project;
mod reporting;
mod session;
mod stages;
mod submitters;
mod worker_kind;

pub use accounts::hosts::{HostReport, KnownHost};
pub use accounts::records::SuspectAccount;
pub use accounts::teams::{TeamDetails, TeamListing};
pub use accounts::tokens::{AccountToken, AccountTokenKind};
pub use accounts::users::{Credentials, NewUser, SealedKeys, UserListing};
pub use backup::reading::StoredContent;
pub use backup::restore::RestoreTransaction;
pub use batches::health::{DifferingJob, EmptyOutput};
pub use batches::lifecycle::Batch;
pub use batches::limits::SubmissionLimits;
pub use batches::listing::BatchConditions;
pub use batches::mail::{MailSettings, MailState, WatchedBatch};
pub use batches::named::{BatchState, BatchTotals, NamedBatch};
pub use batches::operations::{BatchOperation, OperationCounts, OperationId, OperationProgress};
pub use batches::speed::BatchSpeed;
pub use credit::leaderboards::RankPosition;
pub use credit::ledger::LedgerEntry;
pub use credit::totals::{AppCredit, CreditAccount, CreditHolder};
pub use database::Database;
pub use database::migrations::{MIGRATIONS, Migration, MigrationStep};
pub use database::schema::SchemaTable;
pub use database::upgrade::Upgrade;
pub use driver::Location;
pub use error::Error;
pub use files::outputs::{Chunk, OutputKey, OutputLock, StoredOutput};
pub use files::space::SpaceUsed;
pub use files::upload_targets::UploadTarget;
pub use jobs::details::{InstanceDetails, JobDetails};
pub use jobs::due_work::{DueChange, DueRange, JobFilter};
pub use jobs::failures::StoredFailure;
pub use jobs::named::{AddJobsError, NamedJob};
pub use jobs::pages::LockedPage;
pub use jobs::records::{FailedInstance, JobRecord};
pub use jobs::runs::JobRun;
pub use jobs::submissions::{Draft, SubmissionSpec};
pub use jobs::trickles::StoredTrickle;
pub use measure::{ActivityPeriod, Measure};
pub use project::catalog::{CachedCatalog, CatalogRevisions};
pub use project::damaged_downloads::DamagedDownload;
pub use project::master_urls::MasterUrls;
pub use project::news::News;
pub use project::removal::BatchRemains;
pub use reporting::activity::ActivityCount;
pub use reporting::audit::InvariantViolation;
pub use reporting::census::{Census, CreditStats, RecentRuns};
pub use reporting::export::{ExportTotals, ExportedHost};
pub use reporting::host_listings::{HostListing, HostOrder};
pub use reporting::instance_listings::InstanceListing;
pub use reporting::sent_instances::SentPosition;
pub use reporting::site_status::SiteStatus;
pub use reporting::status::{Backlog, InstanceTotals, JobsWaiting, ProjectTotals};
pub use session::Session;
pub use stages::plan::{EachParent, GatheredFolder, PassedOutput, StagePlan};
pub use stages::records::{Gate, Stage};
pub use submitters::accounts::SubmitterAccount;
pub use submitters::api_tokens::ApiToken;
pub use submitters::receipts::Receipt;
pub use submitters::shares::Submitter;
pub use worker_kind::WorkerKind;

pub type Result<T> = std::result::Result<T, Error>;
