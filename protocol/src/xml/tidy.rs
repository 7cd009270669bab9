//! Makes a client's text fit for an XML reader: verbatim spans are cut out and stray `<` escaped.

use memchr::memmem;
use std::ops::Range;

/// Elements whose content the client copies from elsewhere, unescaped and maybe unbalanced.
pub(super) const VERBATIM: [&str; 6] =
    ["stderr_out", "msg_from_host", "global_preferences", "job_log", "time_stats_log", "client_opaque"];
const LONGEST_TAG: usize = 256;
const MOST_STRAYS: usize = 100_000;

pub(super) struct Tidy {
    /// Every `<` in it starts a tag, and every verbatim element is empty.
    pub(super) text: String,
    /// Where the content of each verbatim element lies in the original, in order.
    pub(super) verbatim: Vec<Range<usize>>,
}

/// `None` if there are so many stray `<` that escaping them would multiply the size.
pub(super) fn tidy(source: &str) -> Option<Tidy> {
    let mut tidy = Tidy { text: String::with_capacity(source.len()), verbatim: Vec::new() };
    let mut ends = EndFinder::default();
    let (mut copied, mut next, mut strays) = (0, 0, 0);
    while let Some(start) = memchr::memchr(b'<', &source.as_bytes()[next..]).map(|offset| next + offset) {
        let Some(tag) = tag_at(&source[start..]) else {
            strays += 1;
            if strays > MOST_STRAYS {
                return None;
            }
            tidy.text.push_str(&source[copied..start]);
            tidy.text.push_str("&lt;");
            (copied, next) = (start + 1, start + 1);
            continue;
        };
        next = start + tag.length;
        if let Some(kind) = VERBATIM.iter().position(|&name| tag.opens && name == tag.name) {
            let end = next + ends.content_length(kind, &source[next..]);
            tidy.verbatim.push(next..end);
            tidy.text.push_str(&source[copied..next]);
            (copied, next) = (end, end);
        }
    }
    tidy.text.push_str(&source[copied..]);
    Some(tidy)
}

struct Tag<'a> {
    name: &'a str,
    opens: bool,
    length: usize,
}

/// The tag that `text` starts with, if it is one.
fn tag_at(text: &str) -> Option<Tag<'_>> {
    let bytes = &text.as_bytes()[..text.len().min(LONGEST_TAG)];
    let closes = bytes.get(1) == Some(&b'/');
    let name_start = 1 + usize::from(closes);
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    let name_end = name_start + bytes[name_start..].iter().take_while(in_name).count();
    let end = name_end + bytes[name_end..].iter().position(|&byte| matches!(byte, b'>' | b'<' | b'\n'))?;
    if name_end == name_start || bytes[end] != b'>' {
        return None;
    }
    let tail = &text[name_end..end];
    let attributes = tail.strip_suffix('/').unwrap_or(tail);
    let balanced = || !attributes.contains('\'') && attributes.matches('"').count().is_multiple_of(2);
    let well_formed = match closes {
        true => tail.is_empty(),
        false => attributes.is_empty() || (attributes.starts_with(' ') && balanced()),
    };
    let opens = !closes && !tail.ends_with('/');
    well_formed.then(|| Tag { name: &text[name_start..name_end], opens, length: end + 1 })
}

/// Finds where verbatim content ends. It remembers each search that failed, which keeps the whole pass linear.
#[derive(Default)]
struct EndFinder {
    no_end_tag: [bool; VERBATIM.len()],
}

impl EndFinder {
    fn content_length(&mut self, kind: usize, rest: &str) -> usize {
        if self.no_end_tag[kind] {
            return 0;
        }
        let end_tag = format!("</{}>", VERBATIM[kind]);
        let Some(first) = memmem::find(rest.as_bytes(), end_tag.as_bytes()) else {
            self.no_end_tag[kind] = true;
            return 0;
        };
        if VERBATIM[kind] != "stderr_out" || !rest[..first].contains("<![CDATA[") {
            return first;
        }
        // A program may print the end tag. The client's own follows the line `]]>`, and is the last such before
        // the next report's stderr.
        let follows_cdata = |&at: &usize| ["\n]]>\n", "\n]]>\r\n"].iter().any(|lead| rest[..at].ends_with(lead));
        let tail = &rest.as_bytes()[first..];
        let tail = &tail[..memmem::find(tail, b"<stderr_out>").unwrap_or(tail.len())];
        memmem::rfind_iter(tail, &end_tag).map(|at| first + at).find(follows_cdata).unwrap_or(first)
    }
}
