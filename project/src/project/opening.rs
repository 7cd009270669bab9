//! Opens a project's database, upgrading an older format after saving a copy.

use crate::backup::copy_before_upgrade;
use crate::error::{Context, Result, ensure};
use crate::folder::Keys;
use muster_db::{Database, Error, Location, MIGRATIONS, Session, Upgrade};
use std::path::Path;

/// Tells the user of an upgrade: on the terminal, or in a server's log.
pub(super) type Announce = fn(&str);

pub(super) async fn open_database(
    folder: &Path,
    location: &Location,
    keys: &Keys,
    announce: Announce,
) -> Result<Database> {
    let cannot_open = || format!("cannot open {location}");
    let opened = match Database::open(location).await {
        Err(Error::Older { .. }) => {
            upgrade(folder, location, keys, announce).await.with_context(cannot_open)?;
            Database::open(location).await
        }
        opened => opened,
    };
    let database = opened.with_context(cannot_open)?;
    check_keys(&mut database.read().await?, folder, location, keys).await?;
    Ok(database)
}

async fn upgrade(folder: &Path, location: &Location, keys: &Keys, announce: Announce) -> Result<()> {
    let Some(mut upgrade) = Upgrade::begin(location, MIGRATIONS).await? else { return Ok(()) };
    check_keys(&mut upgrade.session, folder, location, keys).await?;
    let copy = copy_before_upgrade(folder, &mut upgrade).await?;
    announce(&format!(
        "upgrading the database from format {} to format {}. A copy that the older release can restore is in {}",
        upgrade.from,
        MIGRATIONS.len(),
        copy.display()
    ));
    Ok(upgrade.finish().await?)
}

async fn check_keys(session: &mut Session, folder: &Path, location: &Location, keys: &Keys) -> Result<()> {
    ensure!(
        session.key_fingerprint().await? == keys.fingerprint(),
        Internal,
        "the keys in {} are not those of the project in {location}; copy that project's keys folder here",
        Keys::folder(folder).display()
    );
    Ok(())
}
