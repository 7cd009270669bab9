//! The parameters of a sweep. Each has a list of values, or ranges whose values are computed when they are needed.

mod items;
mod range;
#[cfg(test)]
mod tests;

use super::text_list::TextList;
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use items::{Item, parse_items};
use range::NumberRange;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use utoipa::ToSchema;

/// A name with either `values` or a `range`. The tasks are every combination of the parameters' values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    /// The values, which the program gets unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    values: Option<TextList>,
    /// `FIRST..LAST` or `FIRST..LAST..STEP`, with both ends included. More ranges and values may follow after commas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    range: Option<String>,
}

/// A parameter's values, which can be read by position.
pub(super) enum Values<'a> {
    Listed(&'a TextList),
    /// Each item, with the position of its first value.
    Ranges(Vec<(u64, Item)>),
}

impl Parameter {
    /// Parses values such as `280,300,320` or `1..100`. An error is plain text, as a value parser's is.
    pub fn parse(name: &str, given: &str) -> Result<Parameter, String> {
        let items = parse_items(given)?;
        let values = Option::<TextList>::from_iter(items.iter().map(Item::as_text));
        let range = values.is_none().then(|| given.trim().into());
        Parameter { name: name.trim().into(), values, range }.checked()
    }

    /// Makes a parameter whose values are taken as they are. A value that is spelled as a range is refused as ambiguous.
    pub fn listed(name: &str, values: &[String]) -> Result<Parameter, String> {
        if let Some(range) = values.iter().find(|value| NumberRange::parse(value).is_ok()) {
            return Err(format!(
                "{range} in a list could be a range or one value; write all the values as one string, as in \"1..5,9\" \
                 for a range or '\"1..5\",9' for the value"
            ));
        }
        Parameter { name: name.trim().into(), values: Some(values.iter().collect()), range: None }.checked()
    }

    fn checked(self) -> Result<Parameter, String> {
        self.read()?;
        Ok(self)
    }

    pub(super) fn values(&self) -> Result<Values<'_>> {
        self.read().map_err(|reason| Invalid(format!("`params` {:?}: {reason}", self.name)))
    }

    fn read(&self) -> Result<Values<'_>, String> {
        if self.name.trim().is_empty() || self.name.contains(|c: char| c.is_control() || "{}".contains(c)) {
            return Err("a parameter needs a name without braces; write one such as seed".into());
        }
        match (&self.values, &self.range) {
            (Some(values), None) if values.len() > 0 => Ok(Values::Listed(values)),
            (Some(_), None) => Err("the parameter has no values; give at least one".into()),
            (None, Some(range)) => {
                let items = parse_items(range)?;
                if items.iter().all(|item| item.as_text().is_some()) {
                    return Err("this is not a range; write FIRST..LAST, or list the values".into());
                }
                let mut next = 0;
                let with_start = |item: Item| {
                    let start = next;
                    next = item.count().saturating_add(next);
                    (start, item)
                };
                Ok(Values::Ranges(items.into_iter().map(with_start).collect()))
            }
            _ => Err("a parameter needs either values or a range; give one of them".into()),
        }
    }
}

impl<'a> Values<'a> {
    /// Returns the number of values, or `u64::MAX` if there are more.
    pub(super) fn count(&self) -> u64 {
        match self {
            Values::Listed(values) => values.len() as u64,
            Values::Ranges(items) => items.last().map_or(0, |(start, item)| start.saturating_add(item.count())),
        }
    }

    pub(super) fn get(&self, position: u64) -> Cow<'a, str> {
        match self {
            Values::Listed(values) => values.get(position as usize).into(),
            Values::Ranges(items) => {
                let (start, item) = &items[items.partition_point(|&(start, _)| start <= position) - 1];
                item.get(position - start).into()
            }
        }
    }

    /// Returns the position of an empty value, if there is one.
    pub(super) fn find_empty(&self) -> Option<u64> {
        self.samples().find(|&position| self.get(position).is_empty())
    }

    /// Returns the positions of all values except those inside a range, which are no longer than the range's ends.
    pub(super) fn samples(&self) -> Box<dyn Iterator<Item = u64> + '_> {
        match self {
            Values::Listed(_) => Box::new(0..self.count()),
            Values::Ranges(items) => {
                Box::new(items.iter().flat_map(|(start, item)| [*start, start + item.count() - 1]))
            }
        }
    }
}
