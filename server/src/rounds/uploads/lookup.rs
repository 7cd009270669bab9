//! A round that looks up outputs by the file names that uploads give.

use crate::rounds::Round;
use muster_db::{Database, Result, UploadTarget};

pub(crate) struct LookupRound(pub(crate) Database);

impl Round for LookupRound {
    const NAME: &str = "upload";
    type Input = String;
    type Output = Option<UploadTarget>;

    async fn run(&mut self, names: &[String]) -> Result<Vec<Option<Self::Output>>> {
        Ok(self.0.poll().await?.upload_targets(names).await?.into_iter().map(Some).collect())
    }
}
