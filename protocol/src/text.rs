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

/// Quotes `word` for a POSIX shell, if it needs that.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:=,+@".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
