//! Decodes a client's bytes into text that any database and page can hold.

use std::borrow::Cow;

/// Decodes valid UTF-8 as such, and other bytes as Latin-1. NUL, which PostgreSQL refuses, is replaced.
///
/// This is only for text in which BOINC itself mixes encodings: a client's XML, a client's account requests and an
/// imported database. Latin-1 would garble any other code page, so other text is read as UTF-8.
pub fn decode_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes)
        && memchr::memchr(0, bytes).is_none()
    {
        return Cow::Borrowed(text);
    }
    let chars = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars().chain(latin1(chunk.invalid())));
    chars.map(|c| if c == '\0' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

fn latin1(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().copied().map(char::from)
}

/// The longest start of `text` that fits in `limit` bytes.
pub fn shorten(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

pub(super) fn decode_entities(text: &str) -> Cow<'_, str> {
    decode(text, true)
}

/// Decodes only `&#N;`, as needed inside CDATA, where the client escapes high bytes and nothing else.
pub(crate) fn decode_byte_references(text: &str) -> Cow<'_, str> {
    decode(text, false)
}

/// Decodes `&#N;`, and with `named` also `&lt;` and the like.
/// The client escapes byte by byte, so `&#195;&#169;` is one `é`.
fn decode(text: &str, named: bool) -> Cow<'_, str> {
    let mut pieces = text.split('&');
    let first = pieces.next().unwrap_or_default();
    if first.len() == text.len() {
        return Cow::Borrowed(text);
    }
    let mut bytes = Vec::from(first);
    for piece in pieces {
        let entity = piece.split_once(';').and_then(|(name, rest)| Some((entity_byte(name, named)?, rest)));
        let (byte, rest) = entity.unwrap_or((b'&', piece));
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Cow::Owned(decode_bytes(&bytes).into_owned())
}

fn entity_byte(name: &str, named: bool) -> Option<u8> {
    match name {
        "lt" if named => Some(b'<'),
        "gt" if named => Some(b'>'),
        "amp" if named => Some(b'&'),
        "quot" if named => Some(b'"'),
        "apos" if named => Some(b'\''),
        _ => name.strip_prefix('#')?.parse().ok(),
    }
}
