//! Values on their way out of the database.

use crate::{Error, Result};
use muster_protocol::{
    AppId, AssociationId, BankId, BatchId, HostId, JobId, QueueId, Resource, SubmissionId, SubmitterId, TeamId, Time,
    UserId, VersionId, VersionNumber,
};
use muster_validator::InstanceState;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type};
use std::time::Duration;

pub(crate) enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

pub(crate) trait FromColumn: Sized {
    fn read(row: &Row, column: &'static str) -> Result<Option<Self>>;
}

impl Row {
    pub(crate) fn get<T: FromColumn>(&self, column: &'static str) -> Result<T> {
        T::read(self, column)?.ok_or_else(|| unreadable(column, "it is null"))
    }

    pub(crate) fn maybe<T: FromColumn>(&self, column: &'static str) -> Result<Option<T>> {
        T::read(self, column)
    }

    pub(crate) fn json<T: serde::de::DeserializeOwned>(&self, column: &'static str) -> Result<T> {
        serde_json::from_str(self.decode(column)?.unwrap_or("null")).map_err(|why| unreadable(column, why))
    }

    fn decode<'r, T>(&'r self, column: &'static str) -> Result<Option<T>>
    where
        T: Decode<'r, Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        match self {
            // SQLite's values have no declared type to check, and it converts between numbers itself.
            Row::Sqlite(row) => row.try_get_unchecked(column),
            Row::Postgres(row) => row.try_get(column),
        }
        .map_err(|why| unreadable(column, why))
    }
}

fn unreadable(column: &'static str, why: impl ToString) -> Error {
    Error::Unreadable { column, why: why.to_string() }
}

macro_rules! from_column {
    ($($type:ty),* => $stored:ty, $convert:expr) => {$(
        impl FromColumn for $type {
            fn read(row: &Row, column: &'static str) -> Result<Option<Self>> {
                let convert: fn($stored) -> Option<Self> = $convert;
                let valid = |stored| convert(stored).ok_or_else(|| unreadable(column, "it is out of range"));
                row.decode::<$stored>(column)?.map(valid).transpose()
            }
        }
    )*};
}

from_column!(i64 => i64, Some);
from_column!(f64 => f64, Some);
from_column!(bool => bool, Some);
from_column!(String => String, Some);
from_column!(i32, u8, u32, u64 => i64, |number| number.try_into().ok());
from_column!(AppId, AssociationId, BankId, BatchId, HostId, JobId, QueueId, SubmissionId, SubmitterId, TeamId, Time, UserId, VersionId => i64, |id| Some(Self(id)));
from_column!(VersionNumber => i64, |number| number.try_into().ok().map(Self));
from_column!(Duration => i64, |seconds| seconds.try_into().ok().map(Self::from_secs));
from_column!(Resource => &str, |name| Some(Self::named(name)));
from_column!(InstanceState => &str, Self::from_name);
from_column!(crate::Worker => &str, |name| name.parse().ok());
from_column!(crate::Payee => &str, |name| Self::ALL.into_iter().find(|payee| payee.name() == name));
