//! Imports a BOINC project, without changing its folder or its database.
//!
//! Each table is read a page at a time, and each page is committed together with the journal that records it. A run
//! after an interruption therefore goes through the same steps, and finds nothing left to do in the earlier ones.
//!
//! Internal to muster: nothing here is a stable interface.

mod accounts;
mod batches;
mod catalog;
mod downloads;
mod encodings;
mod file_descriptions;
mod handlers;
mod hosts;
mod importer;
mod jobs;
mod messages;
mod new_project;
mod profile;
mod report;
mod script_test;
mod source_project;

pub use importer::ImportProgress;
pub use report::{HeldApp, ImportReport, TotalComparison};

use anyhow::{Context, Result};
use importer::Importer;
use muster_db::import::BoincDatabase;
use new_project::NewProject;
use source_project::SourceProject;
use std::path::PathBuf;

/// The options of an import.
pub struct ImportOptions {
    pub boinc_folder: PathBuf,
    /// A database URL that overrides the one in the BOINC project's `config.xml`.
    pub boinc_database: Option<String>,
    /// `None` for a dry run, which imports into a temporary folder and copies only the files that scripts are tested
    /// on.
    pub destination: Option<ImportDestination>,
}

pub struct ImportDestination {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
}

pub async fn import(import_options: &ImportOptions, progress: &dyn Fn(ImportProgress)) -> Result<ImportReport> {
    encodings::check(&import_options.boinc_folder)?;
    let source = SourceProject::open(&import_options.boinc_folder)?;
    let address = source.database_address(import_options.boinc_database.as_deref())?;
    let advice = || format!("cannot open {address}; start its server, or give its address with --from");
    let mut boinc = BoincDatabase::connect(&address).await.with_context(advice)?;

    let mut notes = Vec::new();
    let options = source.derive_options(&mut boinc, &mut notes).await?;
    let new_project = NewProject::prepare(import_options.destination.as_ref(), &source, &options, &mut notes).await?;
    let outcome = async {
        let is_dry_run = import_options.destination.is_none();
        let mut importer = Importer::resume(&new_project.project, &source, boinc, is_dry_run, progress).await?;
        new_project.project.record_master_url().await?;
        importer.import_downloads().await?;
        importer.import_catalog(&mut notes).await?;
        importer.import_teams().await?;
        importer.import_users().await?;
        importer.import_hosts().await?;
        importer.import_erasures().await?;
        importer.import_submitters().await?;
        importer.import_batches().await?;
        importer.import_jobs().await?;
        importer.import_messages().await?;
        importer.finish(notes).await
    };
    let outcome = outcome.await;
    new_project.project.database.close().await;
    let report = outcome?;
    new_project.finish(&report).map(|()| report)
}
