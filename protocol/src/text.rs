//! Helpers for text that people read.

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Replaces control characters, so that text from volunteers cannot control the admin's terminal.
pub fn without_control_chars(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Replaces angle brackets, for text that one reader shows as HTML and another as plain text, so that no escaping suits
/// both.
pub fn without_markup(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›")
}

/// Replaces NUL characters, which PostgreSQL does not accept in text.
pub fn replace_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
