//! The patterns of SQL's `LIKE`, for BOINC's options that take one.

use regex_lite::Regex;

/// A `LIKE` pattern. `%` matches any text and `_` one character, unless escaped with a backslash.
#[derive(Clone)]
pub struct LikePattern(Regex);

impl LikePattern {
    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl std::str::FromStr for LikePattern {
    type Err = regex_lite::Error;

    fn from_str(pattern: &str) -> Result<LikePattern, Self::Err> {
        let mut characters = pattern.chars();
        let mut regex = String::new();
        while let Some(character) = characters.next() {
            regex += &match character {
                '%' => ".*".into(),
                '_' => ".".into(),
                '\\' => regex_lite::escape(&characters.next().unwrap_or('\\').to_string()),
                plain => regex_lite::escape(&plain.to_string()),
            };
        }
        Regex::new(&format!("(?is)^{regex}$")).map(LikePattern)
    }
}
