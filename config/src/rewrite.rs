//! Rewrites some options of `config.xml`, and keeps the rest as it was written.

use crate::tree::lenient_reader;
use crate::{Config, Diagnostics};
use muster_protocol::MasterUrl;
use quick_xml::escape::partial_escape;
use quick_xml::events::{BytesComment, BytesDecl, BytesText, Event};
use quick_xml::{Reader, Writer};
use regex_lite::Regex;

/// The options that are always removed. They include the database passwords of an imported BOINC project.
const REMOVED_OPTIONS: [&str; 4] = ["database_url", "storage_url", "db_passwd", "replica_db_passwd"];
/// Matches a password in a comment. The groups hold the text around the password.
const PASSWORD_PATTERN: &str =
    r"(?i)(postgres(?:ql)?://[^:@/\s]*):[^<\s]*(@)|([?&;]password=)[^&<\s]*|(db_passwd\s*>)[^<>]*(</)";

/// Rewrites `config.xml` with the given locations of the database and the file store.
pub fn with_locations(text: &str, database_url: Option<&str>, storage_url: Option<&str>) -> Option<String> {
    with_options(text, (database_url, storage_url), |_| false, &[])
}

/// Like [`with_locations`], but also removes the options whose lower-case name `is_dropped`, and sets the options in
/// `values`. No old database password remains, even in a comment. Returns `None` if the result does not parse back to
/// the given locations.
pub fn with_options(
    text: &str,
    (database_url, storage_url): (Option<&str>, Option<&str>),
    is_dropped: fn(&str) -> bool,
    values: &[(&str, String)],
) -> Option<String> {
    let is_removed =
        |name: &str| REMOVED_OPTIONS.contains(&name) || is_dropped(name) || values.iter().any(|(set, _)| *set == name);
    let line =
        |(name, value): (_, Option<&str>)| Some(format!("\n        <{name}>{}</{name}>", partial_escape(value?)));
    let locations = [("database_url", database_url), ("storage_url", storage_url)];
    let options = locations.into_iter().chain(values.iter().map(|(name, value)| (*name, Some(value.as_str()))));
    let mut added: String = options.filter_map(line).collect();
    let passwords = Regex::new(PASSWORD_PATTERN).ok()?;

    let mut reader = lenient_reader(text);
    let mut writer = Writer::new(Vec::new());
    loop {
        let event = reader.read_event().ok()?;
        match Tag::of(&event) {
            Some(tag) if is_removed(&tag.name) => {
                tag.skip_element(&mut reader)?;
                remove_blank_last_line(writer.get_mut());
                continue;
            }
            Some(tag) if tag.name == "config" && tag.depth_change < 0 => {
                let end = writer.get_ref().trim_ascii_end().len();
                writer.get_mut().splice(end..end, std::mem::take(&mut added).into_bytes());
            }
            _ => {}
        }
        let event = match event {
            Event::Eof => break,
            Event::Decl(_) => Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)),
            Event::Comment(comment) => {
                let text = passwords.replace_all(&comment, "$1$2$3$4$5");
                Event::Comment(BytesComment::new(&text).ok()?.into_owned())
            }
            event => event,
        };
        writer.write_event(event).ok()?;
    }
    finish(writer, |config| {
        config.database_url.as_deref() == database_url && config.storage_url.as_deref() == storage_url
    })
}

/// Replaces `<master_url>` in place. Returns `None` if the result does not parse back to `url`.
pub fn with_master_url(text: &str, url: &MasterUrl) -> Option<String> {
    let mut reader = lenient_reader(text);
    let mut writer = Writer::new(Vec::new());
    loop {
        let event = reader.read_event().ok()?;
        if event == Event::Eof {
            return finish(writer, |config| config.master_url == *url);
        } else if let Some(tag) = Tag::of(&event).filter(|tag| tag.name == "master_url") {
            tag.skip_element(&mut reader)?;
            let value = BytesText::from_escaped(partial_escape(url.as_str()));
            writer.create_element("master_url").write_text_content(value).ok()?;
        } else {
            writer.write_event(event).ok()?;
        }
    }
}

/// Returns the written text, if it parses to a configuration that `is_intended`.
fn finish(writer: Writer<Vec<u8>>, is_intended: impl Fn(&Config) -> bool) -> Option<String> {
    let text = String::from_utf8(writer.into_inner()).ok()?;
    is_intended(&Config::read(&text, &mut Diagnostics::new(String::new()))?).then_some(text)
}

fn remove_blank_last_line(written: &mut Vec<u8>) {
    if let Some(last) = written.iter().rposition(|byte| !b" \t".contains(byte))
        && written[last] == b'\n'
    {
        written.truncate(last);
    }
}

/// A tag as `config.xml` is read: in any case, and with spaces anywhere, as in `< / NAME >`.
struct Tag {
    name: String,
    /// 1 for a start tag, -1 for an end tag, and 0 for an empty element.
    depth_change: i32,
}

impl Tag {
    fn of(event: &Event<'_>) -> Option<Tag> {
        let (inside, depth_change) = match event {
            Event::Start(tag) if tag.trim_start().starts_with('/') => (&**tag, -1),
            Event::Start(tag) => (&**tag, i32::from(!tag.trim_end().ends_with('/'))),
            Event::Empty(tag) => (&**tag, 0),
            Event::End(tag) => (&**tag, -1),
            _ => return None,
        };
        let name = inside.replace('/', " ").split_whitespace().next()?.to_lowercase();
        Some(Tag { name, depth_change })
    }

    /// Reads past the end of the element that this tag starts.
    fn skip_element(&self, reader: &mut Reader<&[u8]>) -> Option<()> {
        let mut depth = self.depth_change;
        while depth > 0 {
            let event = reader.read_event().ok().filter(|event| *event != Event::Eof)?;
            depth += Tag::of(&event).map_or(0, |tag| tag.depth_change);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_locations_and_passwords_change() {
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

    #[test]
    fn loosely_typed_options_are_replaced_and_other_text_is_kept() {
        let kept = "<master_url>http://a.b/</master_url ><long_name>R&D; 2>&1 &amp; <![CDATA[</config>]]></long_name>";
        let before = format!(
            "<?xml version='1.0' encoding='latin1'?><config>{kept}
            < DB_Passwd >hush< / db_passwd ><db_user / ><ended/>
            <storage_url note='x'>s3://old</STORAGE_URL></config>"
        );
        let after =
            format!(r#"<?xml version="1.0" encoding="UTF-8"?><config>{kept}{}</config>"#, "\n        <ended>0</ended>");
        assert_eq!(
            with_options(&before, (None, None), |name| name == "db_user", &[("ended", "0".into())]),
            Some(after)
        );
    }

    #[test]
    fn the_master_url_changes_in_place() {
        let config = |option| format!("<config>\r\n<!-- <master_url>x</master_url> -->\r\n{option}\r\n</config>");
        let url: MasterUrl = "https://c.d/".parse().unwrap();
        let rewritten = with_master_url(&config("<Master_URL > http://a.b/ </master_url>"), &url);
        assert_eq!(rewritten, Some(config("<master_url>https://c.d/</master_url>")));
        assert_eq!(with_master_url(&config("<master_url>http://a.b/"), &url), None);
    }
}
