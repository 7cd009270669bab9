//! A round that finds the outputs which uploads name.

use crate::rounds::Round;
use muster_db::{Database, Result, UploadTarget};
use muster_protocol::names::OutputName;

pub(crate) struct Lookup(pub(crate) Database);

impl Round for Lookup {
    const NAME: &str = "upload";
    type Input = OutputName;
    type Output = Option<UploadTarget>;

    async fn run(&mut self, names: &[OutputName]) -> Result<Vec<Option<Self::Output>>> {
        Ok(self.0.poll().await?.upload_targets(names).await?.into_iter().map(Some).collect())
    }
}
