//! Imports a BOINC project, without changing its folder or its database.
//!
//! Each table is read a page at a time, and each page is committed together with the journal that records it. A run
//! after an interruption therefore goes through the same steps, and finds nothing left to do in the earlier ones.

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

pub async fn import(orders: &Orders, progress: &dyn Fn(Progress)) -> Result<Report> {
    let origin = Origin::open(&orders.boinc_folder)?;
    let address = origin.database_address(orders.boinc_database.as_deref())?;
    let advice = || format!("cannot open {address}; start its server, or give its address with --from");
    let mut boinc = BoincDatabase::connect(&address).await.with_context(advice)?;

    let mut notes = Vec::new();
    let options = origin.moved_options(&mut boinc, &mut notes).await?;
    let home = Home::prepare(orders.into.as_ref(), &origin, &options, &mut notes).await?;
    let outcome = async {
        let mut mover = Mover::resume(&home.project, &origin, boinc, orders.into.is_none(), progress).await?;
        home.project.record_master_url().await?;
        mover.downloads().await?;
        mover.catalog(&mut notes).await?;
        mover.teams().await?;
        mover.users().await?;
        mover.hosts().await?;
        mover.erasures().await?;
        mover.submitters().await?;
        mover.batches().await?;
        mover.jobs().await?;
        mover.messages().await?;
        mover.conclude(notes).await
    };
    let outcome = outcome.await;
    home.project.database.close().await;
    let report = outcome?;
    home.finish(&report).map(|()| report)
}
