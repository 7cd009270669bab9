//! A batch as the command line names it: by its id, or by its name.

use crate::output::{self, without_control_chars};
use crate::project_client::ProjectClient;
use anyhow::{Context, Result, ensure};
use muster_project::operations::BatchFilter;
use muster_protocol::BatchId;
use std::convert::Infallible;
use std::str::FromStr;

#[derive(Clone)]
pub(crate) enum BatchRef {
    Id(BatchId),
    Name(String),
}

impl FromStr for BatchRef {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<BatchRef, Infallible> {
        Ok(text.parse().map_or_else(|_| BatchRef::Name(text.into()), BatchRef::Id))
    }
}

impl BatchRef {
    /// A name stands for the newest batch that has it. An operator sees every submitter's batches, so for them a name
    /// that two submitters use is an error.
    pub(crate) async fn resolve(&self, client: &ProjectClient) -> Result<BatchId> {
        let name = match self {
            BatchRef::Id(id) => return Ok(*id),
            BatchRef::Name(name) => name,
        };
        let mut filter = BatchFilter { name: Some(name.clone()), ..BatchFilter::default() };
        let mut named = Vec::new();
        while let page @ [.., last] = &client.batches(&filter).await?[..] {
            filter.after = Some(last.id.0);
            named.extend(page.iter().map(|batch| (batch.id, batch.submitter.clone())));
        }
        let (id, submitter) =
            named.last().with_context(|| format!("there is no batch named {name:?}; see `muster batch list`"))?;
        ensure!(
            named.iter().all(|(_, other)| other == submitter),
            "batches of several submitters are named {name:?}; find the id with `muster batch list --name NAME`"
        );
        if named.len() > 1 {
            let name = without_control_chars(name);
            output::note(format_args!(
                "note: {} batches are named {name}; this is the newest, batch {id}",
                named.len()
            ));
        }
        Ok(*id)
    }
}
