//! Names the rows of a part, so that the command line can choose among them.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static CHOSEN_WORDS: OnceLock<Vec<String>> = OnceLock::new();
static ANY_ROW_RAN: AtomicBool = AtomicBool::new(false);

/// Runs `parts`, leaving out each row whose name lacks one of the `words`.
pub fn choosing(words: Vec<String>, parts: impl FnOnce()) {
    let words = CHOSEN_WORDS.get_or_init(|| words);
    parts();
    assert!(words.is_empty() || ANY_ROW_RAN.load(Relaxed), "no row has all of {words:?} in its name");
}

/// Measures and prints a row, if it is chosen.
pub fn row<T: Display>(name: &str, measure: impl FnOnce() -> T) -> Option<T> {
    let is_in_name = |word: &String| name.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    CHOSEN_WORDS.get().unwrap().iter().all(is_in_name).then(|| {
        ANY_ROW_RAN.store(true, Relaxed);
        let figures = measure();
        println!("{name:36} {figures}");
        figures
    })
}
