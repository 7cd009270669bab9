//! Tells the server's own troubles, which are for its log, from refusals, which are for the submitter.

use std::{fmt, io};

/// Of a file that the server itself keeps.
#[derive(Debug)]
pub(crate) struct DiskTrouble(pub(crate) io::Error);

impl fmt::Display for DiskTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for DiskTrouble {}

pub(crate) fn is_own_trouble(why: &anyhow::Error) -> bool {
    why.chain().any(|it| it.is::<muster_db::Error>() || it.is::<object_store::Error>() || it.is::<DiskTrouble>())
}

/// If the submitter is not to blame, logs the error and gives what to say instead.
pub(crate) fn own_trouble(why: &anyhow::Error) -> Option<&'static str> {
    is_own_trouble(why).then_some(())?;
    tracing::error!("cannot answer a submitter: {why:#}");
    Some("the project's database or file store failed; try again later")
}
