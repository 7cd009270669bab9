//! Imports a BOINC project, without changing its folder or its database.
//!
//! Each table is read a page at a time, and each page is committed together with the journal that records it. A run
//! after an interruption therefore goes through the same steps, and finds nothing left to do in the earlier ones.
//!
//! Internal to muster: nothing here is a stable interface.

mod batches;
mod catalog;
mod described;
mod downloads;
mod handlers;
mod home;
mod hosts;
mod jobs;
mod messages;
mod mover;
mod origin;
mod people;
mod profile;
mod report;
mod trial;

pub use mover::Progress;
pub use report::{Comparison, HeldApp, Report};

use anyhow::{Context, Result};
use home::Home;
use mover::Mover;
use muster_db::import::BoincDatabase;
use origin::Origin;
use std::path::PathBuf;

/// The options of an import.
pub struct Orders {
    pub boinc_folder: PathBuf,
    /// A database URL that overrides the one in the BOINC project's `config.xml`.
    pub boinc_database: Option<String>,
    /// `None` for a dry run, which imports into a temporary folder and copies only the files that scripts are tested
    /// on.
    pub into: Option<Destination>,
}

pub struct Destination {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
}

pub async fn import(import_options: &Orders, progress: &dyn Fn(Progress)) -> Result<Report> {
    let source = Origin::open(&import_options.boinc_folder)?;
    let address = source.database_address(import_options.boinc_database.as_deref())?;
    let advice = || format!("cannot open {address}; start its server, or give its address with --from");
    let mut boinc = BoincDatabase::connect(&address).await.with_context(advice)?;

    let mut notes = Vec::new();
    let options = source.moved_options(&mut boinc, &mut notes).await?;
    let new_project = Home::prepare(import_options.into.as_ref(), &source, &options, &mut notes).await?;
    let outcome = async {
        let mut importer =
            Mover::resume(&new_project.project, &source, boinc, import_options.into.is_none(), progress).await?;
        new_project.project.record_master_url().await?;
        importer.downloads().await?;
        importer.catalog(&mut notes).await?;
        importer.teams().await?;
        importer.users().await?;
        importer.hosts().await?;
        importer.erasures().await?;
        importer.submitters().await?;
        importer.batches().await?;
        importer.jobs().await?;
        importer.messages().await?;
        importer.conclude(notes).await
    };
    let outcome = outcome.await;
    new_project.project.database.close().await;
    let report = outcome?;
    new_project.finish(&report).map(|()| report)
}
