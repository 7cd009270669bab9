//! Finds the tags in a client's message. An XML parser cannot, because a stray `<` is text, as is the whole content of
//! some elements.

use memchr::memmem;
use std::ops::Range;

/// Elements whose content the client copies from elsewhere, unescaped and maybe unbalanced.
const VERBATIM_ELEMENTS: [&str; 6] =
    ["stderr_out", "msg_from_host", "global_preferences", "job_log", "time_stats_log", "client_opaque"];
const MAX_TAG_BYTES: usize = 256;

pub(super) struct Tag {
    pub(super) span: Range<usize>,
    pub(super) name: Range<usize>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Start,
    End,
    Empty,
}

pub(super) fn tags(source: &str) -> impl Iterator<Item = Tag> {
    let bytes = source.as_bytes();
    let mut next = 0;
    let mut ends = EndFinder::default();
    std::iter::from_fn(move || {
        loop {
            let start = next + memchr::memchr(b'<', &bytes[next..])?;
            let Some(tag) = tag_at(bytes, start) else {
                next = start + 1;
                continue;
            };
            next = tag.span.end;
            let is_named = |name: &&str| tag.kind == Kind::Start && name.as_bytes() == &bytes[tag.name.clone()];
            if let Some(element) = VERBATIM_ELEMENTS.iter().position(is_named) {
                next += ends.content_length(element, &source[next..]);
            }
            return Some(tag);
        }
    })
}

const IS_NAME_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
        byte += 1;
    }
    table
};

/// The tag that the `<` at `start` begins, if it begins one.
fn tag_at(bytes: &[u8], start: usize) -> Option<Tag> {
    let bytes = &bytes[..bytes.len().min(start + MAX_TAG_BYTES)];
    let closes = *bytes.get(start + 1)? == b'/';
    let name_start = start + 1 + usize::from(closes);
    let name_end = name_start + bytes[name_start..].iter().position(|&byte| !IS_NAME_BYTE[usize::from(byte)])?;
    let end = name_end + bytes[name_end..].iter().position(|&byte| matches!(byte, b'>' | b'<' | b'\n'))?;
    let is_balanced = |tail: &[u8]| !tail.contains(&b'\'') && memchr::memchr_iter(b'"', tail).count().is_multiple_of(2);
    let kind = match (&bytes[name_end..end], closes) {
        _ if name_end == name_start || bytes[end] != b'>' => return None,
        ([], true) => Kind::End,
        ([], false) => Kind::Start,
        ([b'/'], false) => Kind::Empty,
        ([b' ', tail @ ..], false) if is_balanced(tail) && tail.ends_with(b"/") => Kind::Empty,
        ([b' ', tail @ ..], false) if is_balanced(tail) => Kind::Start,
        _ => return None,
    };
    Some(Tag { span: start..end + 1, name: name_start..name_end, kind })
}

/// Finds where verbatim content ends. It remembers each search that failed, which keeps the whole pass linear.
#[derive(Default)]
struct EndFinder {
    no_end_tag: [bool; VERBATIM_ELEMENTS.len()],
}

impl EndFinder {
    /// `element` is an index into `VERBATIM_ELEMENTS`.
    fn content_length(&mut self, element: usize, rest: &str) -> usize {
        if self.no_end_tag[element] {
            return 0;
        }
        let end_tag = format!("</{}>", VERBATIM_ELEMENTS[element]);
        let Some(first) = memmem::find(rest.as_bytes(), end_tag.as_bytes()) else {
            self.no_end_tag[element] = true;
            return 0;
        };
        if VERBATIM_ELEMENTS[element] != "stderr_out" || !rest[..first].contains("<![CDATA[") {
            return first;
        }
        // A program may print the end tag. The real end tag follows the line `]]>`, and is the last such tag before the
        // next report's stderr.
        let follows_cdata = |&at: &usize| ["\n]]>\n", "\n]]>\r\n"].iter().any(|lead| rest[..at].ends_with(lead));
        let tail = &rest.as_bytes()[first..];
        let tail = &tail[..memmem::find(tail, b"<stderr_out").unwrap_or(tail.len())];
        memmem::rfind_iter(tail, &end_tag).map(|at| first + at).find(follows_cdata).unwrap_or(first)
    }
}
