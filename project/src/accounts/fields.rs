//! Validates and normalises an account's fields.

use super::{AccountError, Result};

const MAX_FIELD_BYTES: usize = 254;

pub fn is_short_line(text: &str) -> bool {
    text.len() <= MAX_FIELD_BYTES && !text.contains(char::is_control)
}

/// Returns whether `name` is safe as a venue, which clients store unescaped. An empty name means no venue.
pub fn is_venue(name: &str) -> bool {
    name.is_empty() || (muster_protocol::names::is_plain(name) && name.len() <= 64)
}

pub fn normalize_name(name: &str) -> Result<&str> {
    let is_bidi_control = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_invisible =
        |c: char| c.is_whitespace() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let name = name.trim_matches(is_invisible);
    if name.is_empty() || !is_short_line(name) || name.contains(is_bidi_control) {
        Err(AccountError::BadName)
    } else {
        Ok(name)
    }
}

/// Validates and normalises an email address. Only ASCII is lower-cased, to match what the client hashes.
pub fn normalize_email(email: &str) -> Result<String> {
    let email = email.trim().to_ascii_lowercase();
    let is_forbidden = |c: char| c.is_whitespace() || "<>\",;@".contains(c);
    let is_valid_part = |part: &str| !part.is_empty() && !part.contains(is_forbidden);
    let valid = is_short_line(&email)
        && email.split_once('@').is_some_and(|(name, host)| is_valid_part(name) && is_valid_part(host));
    if valid { Ok(email) } else { Err(AccountError::BadEmail) }
}

pub(super) fn normalize_hash(hash: &str) -> Result<String> {
    let valid = hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if valid { Ok(hash.to_ascii_lowercase()) } else { Err(AccountError::BadHash) }
}
