//! Converts parameters and result rows to and from PostgreSQL's types.

use super::backend::StatementKey;
use crate::driver::{StatementInput, Value};
use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

type Converted<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A statement with the values of its parameters.
#[derive(Clone)]
pub(super) struct Query {
    pub(super) key: StatementKey,
    pub(super) values: Vec<Parameter>,
}

#[derive(Clone, Debug)]
pub(super) enum Parameter {
    Single(Value),
    Array(Vec<Value>),
}

impl Query {
    /// A set is passed as one array per column, zipped by `unnest`. A subquery hides each array's length from the
    /// planner, which for a single row might otherwise scan a whole index that it believes to be empty.
    pub(super) fn new(statement: &str, input: StatementInput) -> Query {
        let (sql, values): (_, Vec<_>) = match input {
            StatementInput::Parameters(values) => {
                (statement.into(), values.into_iter().map(Parameter::Single).collect())
            }
            StatementInput::Set(set) => {
                let arrays = Vec::from_iter((1..=set.names.len()).map(|number| format!("(SELECT ${number})")));
                let arrays = arrays.join(", ");
                let names = set.names.join(", ");
                let sql = format!("WITH given ({names}) AS (SELECT * FROM unnest({arrays})) {statement}");
                (sql, set.values.into_iter().map(Parameter::Array).collect())
            }
        };
        Query { key: (sql, values.iter().map(Parameter::sql_type).collect()), values }
    }
}

impl Parameter {
    fn sql_type(&self) -> Type {
        match self {
            Parameter::Single(value) => types_of(value).0,
            Parameter::Array(values) => values.first().map_or(Type::INT8_ARRAY, |value| types_of(value).1),
        }
    }
}

/// Returns the type of a value, and that of an array of such values.
fn types_of(value: &Value) -> (Type, Type) {
    match value {
        Value::Integer(_) => (Type::INT8, Type::INT8_ARRAY),
        Value::Real(_) => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        Value::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
        Value::Flag(_) => (Type::BOOL, Type::BOOL_ARRAY),
        Value::Bytes(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, sql_type: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Parameter::Single(value) => value.to_sql(sql_type, out),
            Parameter::Array(values) => values.to_sql(sql_type, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Value {
    fn to_sql(&self, sql_type: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Value::Integer(value) => value.to_sql(sql_type, out),
            Value::Real(value) => value.to_sql(sql_type, out),
            Value::Text(value) => value.to_sql(sql_type, out),
            Value::Flag(value) => value.to_sql(sql_type, out),
            Value::Bytes(value) => value.as_deref().to_sql(sql_type, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(sql_type: &Type, raw: &[u8]) -> Converted<Value> {
        Ok(match *sql_type {
            Type::INT8 => Value::Integer(Some(i64::from_sql(sql_type, raw)?)),
            Type::INT4 => Value::Integer(Some(i32::from_sql(sql_type, raw)?.into())),
            Type::FLOAT8 => Value::Real(Some(f64::from_sql(sql_type, raw)?)),
            Type::BOOL => Value::Flag(Some(bool::from_sql(sql_type, raw)?)),
            Type::BYTEA => Value::Bytes(Some(raw.to_vec())),
            _ if <String as FromSql>::accepts(sql_type) => Value::Text(Some(String::from_sql(sql_type, raw)?)),
            _ => return Err(format!("muster reads no values of the type {sql_type}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Value> {
        Ok(Value::Integer(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
