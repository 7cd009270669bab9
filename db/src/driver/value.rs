//! Converts Rust values to statement parameters.

use muster_protocol::{
    AppId, AssociationId, BankId, BatchId, HostId, JobId, QueueId, Resource, SubmissionId, SubmitterId, TeamId, Time,
    TokenId, UserId, VersionId, VersionNumber,
};
use std::time::Duration;

/// A parameter or column value. A null keeps its type, which PostgreSQL needs.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<String>),
    Flag(Option<bool>),
    Bytes(Option<Vec<u8>>),
}

pub(crate) trait ToValue {
    const NULL: Value;

    fn to_value(self) -> Value;
}

/// Marks a value that is stored as JSON text.
pub(crate) struct Json<T>(pub(crate) T);

macro_rules! to_value {
    ($variant:ident: $($type:ty),* => $convert:expr) => {$(
        impl ToValue for $type {
            const NULL: Value = Value::$variant(None);

            fn to_value(self) -> Value {
                let convert: fn($type) -> _ = $convert;
                Value::$variant(Some(convert(self)))
            }
        }
    )*};
}

to_value!(Integer: i64, i32, u32, u8 => i64::from);
to_value!(Integer: u64, usize => |number| number.try_into().unwrap_or(i64::MAX));
to_value!(Integer: AppId, AssociationId, BankId, BatchId, HostId, JobId, QueueId, SubmissionId, SubmitterId, TeamId, Time, TokenId, UserId, VersionId => |id| id.0);
to_value!(Integer: VersionNumber => |number| number.0.into());
to_value!(Integer: Duration => |span| span.as_secs().try_into().unwrap_or(i64::MAX));
to_value!(Real: f64 => |number| number);
to_value!(Flag: bool => |flag| flag);
to_value!(Bytes: Vec<u8> => |bytes| bytes);
to_value!(Text: String => |text| text);
to_value!(Text: &String, &str => |text| text.to_owned());

to_value!(Text: &Resource => |resource| resource.name().to_owned());

impl<T: ToValue> ToValue for Option<T> {
    const NULL: Value = T::NULL;

    fn to_value(self) -> Value {
        self.map_or(T::NULL, T::to_value)
    }
}

impl<T: serde::Serialize> Json<&T> {
    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(self.0).expect("stored types have plain keys and cannot fail")
    }
}

impl<T: serde::Serialize> ToValue for Json<&T> {
    const NULL: Value = Value::Text(None);

    fn to_value(self) -> Value {
        Value::Text(Some(self.to_text()))
    }
}
