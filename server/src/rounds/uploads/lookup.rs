//! A round that looks up outputs by the file names that uploads give.

use crate::rounds::Round;
use muster_db::{Database, Result, UploadTarget};

pub(crate) struct LookupRound(pub(crate) Database);

pub(crate) struct Lookup {
    pub(super) name: String,
    pub(super) wants_peers: bool,
}

impl Round for LookupRound {
    const NAME: &str = "upload";
    type Input = Lookup;
    type Output = Option<UploadTarget>;

    async fn run(&mut self, lookups: &[Lookup]) -> Result<Vec<Option<Self::Output>>> {
        let names = Vec::from_iter(lookups.iter().map(|lookup| lookup.name.as_str()));
        let mut session = self.0.poll().await?;
        let mut targets = session.upload_targets(&names).await?;
        let wanting = targets.iter_mut().zip(lookups).filter(|(_, lookup)| lookup.wants_peers);
        let mut wanting = Vec::from_iter(wanting.filter_map(|(target, _)| target.as_mut()));
        session.add_peers(&mut wanting).await?;
        Ok(targets.into_iter().map(Some).collect())
    }
}
