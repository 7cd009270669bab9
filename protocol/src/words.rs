//! Helpers for text that people read.

pub fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Text from volunteers must not steer the admin's terminal.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// For text that one reader shows as HTML and another as it is, so that neither way of escaping would do.
pub fn without_markup(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›")
}
