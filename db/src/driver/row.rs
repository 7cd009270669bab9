//! Converts the columns of result rows to Rust values.

use super::Value;
use crate::{Error, Result};
use muster_protocol::{
    AppId, AssociationId, BankId, BatchId, HostId, InstanceKey, JobId, QueueId, Resource, SubmissionId, SubmitterId,
    TeamId, Time, TokenId, UserId, VersionId, VersionNumber,
};
use muster_validator::InstanceState;
use std::sync::Arc;
use std::time::Duration;

/// The 64-bit FNV-1a hash of a column's name. Unlike the name, it needs no allocation and is compared in one step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ColumnKey(u64);

impl ColumnKey {
    pub(super) fn of(name: &str) -> ColumnKey {
        const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
        const PRIME: u64 = 0x100_0000_01b3;
        ColumnKey(name.bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME)))
    }
}

pub(crate) struct Row {
    columns: Arc<[ColumnKey]>,
    values: Vec<Value>,
}

pub(crate) trait FromColumn: Sized {
    fn read(row: &Row, column: &'static str) -> Result<Option<Self>>;
}

impl Row {
    pub(super) fn new(columns: Arc<[ColumnKey]>, values: Vec<Value>) -> Row {
        Row { columns, values }
    }

    pub(crate) fn get<T: FromColumn>(&self, column: &'static str) -> Result<T> {
        T::read(self, column)?.ok_or_else(|| unreadable(column, "it is null"))
    }

    pub(crate) fn optional<T: FromColumn>(&self, column: &'static str) -> Result<Option<T>> {
        T::read(self, column)
    }

    pub(crate) fn json<T: serde::de::DeserializeOwned>(&self, column: &'static str) -> Result<T> {
        serde_json::from_str(self.decode(column)?.unwrap_or("null")).map_err(|error| unreadable(column, error))
    }

    /// Reads an instance key from the columns `job_id` and `number`.
    pub(crate) fn instance_key(&self) -> Result<InstanceKey> {
        Ok(InstanceKey { job: self.get("job_id")?, number: self.get("number")? })
    }

    pub(crate) fn convert<'r, S: FromValue<'r>, T>(
        &'r self,
        column: &'static str,
        convert: impl Fn(S) -> Option<T>,
    ) -> Result<Option<T>> {
        let valid = |stored| convert(stored).ok_or_else(|| unreadable(column, "it is out of range"));
        self.decode(column)?.map(valid).transpose()
    }

    fn decode<'r, T: FromValue<'r>>(&'r self, column: &'static str) -> Result<Option<T>> {
        let key = ColumnKey::of(column);
        let index = self.columns.iter().position(|&selected| selected == key);
        match &self.values[index.ok_or_else(|| unreadable(column, "it was not selected"))?] {
            Value::Integer(None) | Value::Real(None) | Value::Text(None) | Value::Flag(None) | Value::Bytes(None) => {
                Ok(None)
            }
            value => T::from_value(value).map(Some).ok_or_else(|| unreadable(column, "it is of another type")),
        }
    }
}

/// A primitive type that a column value can be read as. SQLite has no booleans, and returns an integer for a whole real
/// number, so integers also convert to those types.
pub(crate) trait FromValue<'r>: Sized {
    fn from_value(value: &'r Value) -> Option<Self>;
}

impl FromValue<'_> for i64 {
    fn from_value(value: &Value) -> Option<i64> {
        if let Value::Integer(number) = value { *number } else { None }
    }
}

impl FromValue<'_> for f64 {
    fn from_value(value: &Value) -> Option<f64> {
        if let Value::Real(number) = value { *number } else { i64::from_value(value).map(|whole| whole as f64) }
    }
}

impl FromValue<'_> for bool {
    fn from_value(value: &Value) -> Option<bool> {
        if let Value::Flag(flag) = value { *flag } else { i64::from_value(value).map(|number| number != 0) }
    }
}

impl<'r> FromValue<'r> for &'r str {
    fn from_value(value: &'r Value) -> Option<&'r str> {
        if let Value::Text(text) = value { text.as_deref() } else { None }
    }
}

impl<'r> FromValue<'r> for &'r [u8] {
    fn from_value(value: &'r Value) -> Option<&'r [u8]> {
        if let Value::Bytes(bytes) = value { bytes.as_deref() } else { None }
    }
}

pub(crate) fn collect_into(rows: &mut Vec<Row>) -> impl FnMut(Row) -> Result<()> {
    |row| {
        rows.push(row);
        Ok(())
    }
}

fn unreadable(column: &'static str, reason: impl ToString) -> Error {
    Error::Unreadable { column, reason: reason.to_string() }
}

/// Makes types readable from a column, given the stored type and a conversion that returns `None` for a bad value.
macro_rules! from_column {
    ($($type:ty),* => $stored:ty, $convert:expr) => {$(
        impl $crate::driver::FromColumn for $type {
            fn read(row: &$crate::driver::Row, column: &'static str) -> $crate::Result<Option<Self>> {
                row.convert::<$stored, Self>(column, $convert)
            }
        }
    )*};
}
pub(crate) use from_column;

from_column!(i64 => i64, Some);
from_column!(f64 => f64, Some);
from_column!(bool => bool, Some);
from_column!(String => &str, |text| Some(text.into()));
from_column!(Vec<u8> => &[u8], |bytes| Some(bytes.into()));
from_column!(i32, u8, u32, u64 => i64, |number| number.try_into().ok());
from_column!(AppId, AssociationId, BankId, BatchId, HostId, JobId, QueueId, SubmissionId, SubmitterId, TeamId, Time, TokenId, UserId, VersionId => i64, |id| Some(Self(id)));
from_column!(VersionNumber => i64, |number| number.try_into().ok().map(Self));
from_column!(Duration => i64, |seconds| seconds.try_into().ok().map(Self::from_secs));
from_column!(Resource => &str, |name| Some(Self::named(name)));
from_column!(InstanceState => &str, Self::from_name);
