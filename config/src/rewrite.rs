//! Rewrites some options of `config.xml`, and keeps the rest as it was written.

use crate::{Config, Diagnostics};
use muster_protocol::MasterUrl;
use quick_xml::escape::partial_escape;
use regex_lite::{Captures, Regex};

const COMMENT: &str = r"<!--.*?-->";
/// The options that are always removed. They include the database passwords of an imported BOINC project.
const REMOVED_OPTIONS: &str = "database_url|storage_url|db_passwd|replica_db_passwd";

/// Rewrites `config.xml` with the given locations of the database and the file store.
pub fn with_locations(text: &str, database_url: Option<&str>, storage_url: Option<&str>) -> Option<String> {
    with_options(text, (database_url, storage_url), &[], &[])
}

/// Like [`with_locations`], but also removes the options whose names match a pattern in `dropped`, and sets the options in
/// `values`. No old database password remains, even in a comment. Returns `None` if the result does not parse back to
/// the given locations.
pub fn with_options(
    text: &str,
    (database_url, storage_url): (Option<&str>, Option<&str>),
    dropped: &[&str],
    values: &[(&str, String)],
) -> Option<String> {
    let names = [REMOVED_OPTIONS]
        .iter()
        .chain(dropped)
        .chain(values.iter().map(|(name, _)| name))
        .copied()
        .collect::<Vec<_>>()
        .join("|");
    let pattern = |source: &str| Regex::new(&format!("(?is){source}")).ok();
    let option = format!(r"<(?:{names})\s*(?:/>|>(?:[^<]|<!\[CDATA\[.*?\]\]>|{COMMENT})*</(?:{names})\s*>)");
    let passwords =
        pattern(r"(postgres(?:ql)?://[^:@/\s]*):[^<\s]*(@)|([?&;]password=)[^&<\s]*|(db_passwd\s*>)[^<>]*(</)")?;
    let locations = [("database_url", database_url), ("storage_url", storage_url)];
    let line = |(name, url): (_, Option<&str>)| Some(format!("\n        <{name}>{}</{name}>", partial_escape(url?)));
    let mut added: String = locations
        .into_iter()
        .chain(values.iter().map(|(name, value)| (*name, Some(&**value))))
        .filter_map(line)
        .collect();
    let parts = format!(r"({COMMENT})|(\s*</config\s*>)|(^\s*<\?xml\s.*?\?>)|(?:\r?\n[ \t]*)?{option}");
    let rewritten = pattern(&parts)?.replace_all(text, |part: &Captures<'_>| {
        match (1..=3).find(|&group| part.get(group).is_some()) {
            Some(1) => passwords.replace_all(&part[0], "$1$2$3$4$5").into_owned(),
            Some(2) => std::mem::take(&mut added) + &part[0],
            Some(_) => r#"<?xml version="1.0" encoding="UTF-8"?>"#.into(),
            None => String::new(),
        }
    });
    let read = |text| {
        Config::read(text, &mut Diagnostics::new(String::new())).map(|config| (config.database_url, config.storage_url))
    };
    let wanted = (database_url.map(String::from), storage_url.map(String::from));
    (read(&rewritten) == Some(wanted)).then(|| rewritten.to_string())
}

/// Replaces `<master_url>` in place. Returns `None` if the result does not parse back to `url`.
pub fn with_master_url(text: &str, url: &MasterUrl) -> Option<String> {
    let parts = Regex::new(&format!(r"(?is)({COMMENT})|<master_url\s*>.*?</master_url\s*>")).ok()?;
    let rewritten = parts.replace_all(text, |part: &Captures<'_>| match part.get(1) {
        Some(comment) => comment.as_str().to_owned(),
        None => format!("<master_url>{url}</master_url>"),
    });
    let config = Config::read(&rewritten, &mut Diagnostics::new(String::new()))?;
    (config.master_url == *url).then(|| rewritten.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_places_and_passwords_change() {
        let before = "<boinc><config>
        <!-- Set <database_url> before </config>. It was postgres://me:old@db/a?password=older&x=1 -->
        <master_url>http://a.b/</master_url>
        <database_url>
            postgres://me:hush@db/a <!-- or not -->
        </database_url>
        <db_passwd><![CDATA[<hush>]]></db_passwd> <!-- <db_passwd>old</db_passwd> -->
    </config></boinc>";
        let after = "<boinc><config>
        <!-- Set <database_url> before </config>. It was postgres://me@db/a?password=&x=1 -->
        <master_url>http://a.b/</master_url> <!-- <db_passwd></db_passwd> -->
        <storage_url>s3://b/p?a=$1&amp;b=2</storage_url>
    </config></boinc>";
        assert_eq!(with_locations(before, None, Some("s3://b/p?a=$1&b=2")).unwrap(), after);
    }
}
