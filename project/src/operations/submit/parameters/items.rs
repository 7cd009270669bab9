//! Splits a parameter's text at its commas into values and ranges. Whatever is in double quotes is one value.

use super::range::NumberRange;
use muster_protocol::xml::shorten;

const MAX_ITEMS: usize = 100_000;
const MAX_BYTES_SHOWN: usize = 100;

pub(in crate::operations::submit) enum Item {
    Text(String),
    Range(NumberRange),
}

impl Item {
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Item::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn count(&self) -> u64 {
        if let Item::Range(range) = self { range.count } else { 1 }
    }

    pub(super) fn get(&self, position: u64) -> String {
        match self {
            Item::Text(text) => text.clone(),
            Item::Range(range) => range.get(position),
        }
    }
}

pub(super) fn parse_items(text: &str) -> Result<Vec<Item>, String> {
    let mut rest = text.trim();
    let is_bracketed = ["[]", "{}", "()"].iter().any(|pair| rest.starts_with(&pair[..1]) && rest.ends_with(&pair[1..]));
    if is_bracketed && (rest.contains(',') || rest.contains("..")) {
        return Err("the values are in brackets; leave those out, or put each value in double quotes".into());
    }
    let mut items = Vec::new();
    while items.len() < MAX_ITEMS {
        let after = match rest.strip_prefix('"') {
            Some(quoted) => {
                let (value, after) = split_quoted(quoted)?;
                items.push(Item::Text(value));
                after.trim_start()
            }
            None => {
                let (item, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                items.push(parse_unquoted(item.trim())?);
                after
            }
        };
        match after.strip_prefix(',') {
            Some(next) => rest = next.trim_start(),
            None if after.is_empty() => return Ok(items),
            None => return Err("text follows a closing quote; quote the whole value, and double its own quotes".into()),
        }
    }
    Err(format!("there are over {MAX_ITEMS} values and ranges; put them in a table"))
}

/// Returns the value that starts `text`, which follows an opening quote, and the text after its closing quote.
fn split_quoted(mut text: &str) -> Result<(String, &str), String> {
    let mut value = String::new();
    loop {
        let (part, after) = text.split_once('"').ok_or("a quote is never closed; close it")?;
        value.push_str(part);
        let Some(more) = after.strip_prefix('"') else { return Ok((value, after)) };
        value.push('"');
        text = more;
    }
}

fn parse_unquoted(item: &str) -> Result<Item, String> {
    let shown = shorten(item, MAX_BYTES_SHOWN);
    if item.is_empty() {
        return Err("a value is missing; give it, remove the extra comma, or write \"\" for an empty value".into());
    }
    if item.contains("..") || item.contains('…') {
        return NumberRange::parse(item).map(Item::Range).map_err(|reason| format!("{shown} {reason}"));
    }
    if is_range_of_other_tools(item) {
        return Err(format!(
            "{shown} could be a range or one value; write FIRST..LAST for a range, or \"{shown}\" with the quotes for the \
             value"
        ));
    }
    Ok(Item::Text(item.into()))
}

/// Whether the text is a range as Slurm, R or MATLAB write one: `1-100`, `1-100:2`, `1:100` or `0:0.1:1`.
fn is_range_of_other_tools(item: &str) -> bool {
    let parts = Vec::from_iter(item.split(['-', '–', ':']).take(4).map(str::trim));
    let is_number = |part: &&str| part.starts_with(|c: char| c.is_ascii_digit()) && part.parse::<f64>().is_ok();
    // Three parts without a colon are a date.
    (parts.len() == 2 || parts.len() == 3 && item.contains(':')) && parts.iter().all(is_number)
}
