//! One type for each kind of id, so that none can stand in for another.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids!(
    AppId,
    AssociationId,
    BankId,
    BatchId,
    HostId,
    JobId,
    QueueId,
    SubmissionId,
    SubmitterId,
    TeamId,
    TokenId,
    UserId,
    VersionId
);

impl BankId {
    /// The top of the fair-share tree. A bank is a group of submitters or of other banks.
    pub const ROOT: BankId = BankId(1);
}

impl AssociationId {
    /// The association, or submitter within one bank, that is charged for jobs that name no submitter.
    pub const PROJECT: AssociationId = AssociationId(1);
}

/// Names one instance: its job, and its number within that job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceKey {
    pub job: JobId,
    pub number: u32,
}
