//! Represents a hand-written XML file as a tree of elements with line numbers.

use crate::number::{may_be_thousands, parse_integer, parse_number, spelling_advice};
use crate::{Diagnostics, Pattern, tree};
use std::ops::RangeInclusive;

#[derive(Debug, Default)]
pub struct ConfigElement {
    /// The element's name in lower case.
    pub name: String,
    pub line: usize,
    pub children: Vec<ConfigElement>,
    /// The text between the angle brackets of the start tag: the name as it was written, and any attributes.
    pub(crate) tag: String,
    pub(crate) text: String,
    pub(crate) placeholder: Option<String>,
}

impl ConfigElement {
    /// Parses a file into a nameless element whose children are the file's top-level elements.
    pub fn read(source: &str, diagnostics: &mut Diagnostics) -> Option<ConfigElement> {
        tree::read(source, diagnostics)
    }

    /// Like [`ConfigElement::read`], for a file whose `root` element is optional. The children are the elements both inside
    /// and beside `root`.
    pub fn read_inside(source: &str, root: &str, diagnostics: &mut Diagnostics) -> Option<ConfigElement> {
        let mut file = ConfigElement::read(source, diagnostics)?;
        for child in std::mem::take(&mut file.children) {
            if child.name == root {
                child.warn_of_stray_text(diagnostics);
                file.line = child.line;
                file.children.extend(child.children);
            } else if !child.children.is_empty() && crate::closest_match(&child.name, [root]).is_some() {
                // If a misspelled root counted as an unknown option, the whole file would go unread with only a
                // warning.
                let problem = format!("<{}> is not a known root element", child.name);
                diagnostics.error(child.line, problem, format!("did you mean <{root}>?"));
                return None;
            } else {
                file.children.push(child);
            }
        }
        Some(file)
    }

    /// Returns the text without surrounding whitespace or zero-width characters.
    pub fn text(&self) -> &str {
        self.text.trim_matches(|c: char| c.is_whitespace() || ['\u{200b}', '\u{2060}', '\u{feff}'].contains(&c))
    }

    pub fn child(&self, name: &str) -> Option<&ConfigElement> {
        self.children.iter().find(|child| child.name == name)
    }

    pub(crate) fn number(&self) -> Option<f64> {
        parse_number(self.text())
    }

    /// Returns the element's number. Reports an error and returns `None` unless it is a number in `range`.
    pub(crate) fn number_in(&self, range: RangeInclusive<f64>, diagnostics: &mut Diagnostics) -> Option<f64> {
        let number = self.number().filter(|number| range.contains(number));
        match number {
            Some(_) => self.warn_of_ambiguous_point(diagnostics),
            None => {
                self.report_invalid(&format!("write a number from {} to {}", range.start(), range.end()), diagnostics)
            }
        }
        number
    }

    pub(crate) fn warn_of_ambiguous_point(&self, diagnostics: &mut Diagnostics) {
        if let Some(number) = self.number().filter(|_| may_be_thousands(self.text())) {
            let problem = format!("<{}> is {}, which is read as {number}", self.name, self.text());
            let fix = format!("write {number}, or remove the point if it separates thousands");
            diagnostics.warning(self.line, problem, fix);
        }
    }

    pub fn integer(&self) -> Option<i64> {
        parse_integer(self.text())
    }

    /// Reads the element as a flag. An empty element is on. Words give `None`, because BOINC reads `true` as off.
    pub fn flag(&self) -> Option<bool> {
        if self.text().is_empty() {
            Some(true)
        } else {
            self.number().filter(|number| number.fract() == 0.0).map(|number| number != 0.0)
        }
    }

    /// Compiles the element's text as a regular expression. Reports an error and returns `None` if it is invalid.
    pub fn pattern(&self, diagnostics: &mut Diagnostics) -> Option<Pattern> {
        let fix = "correct it, with a backslash before each ( [ { * + ? that is meant literally";
        Pattern::new(self.text())
            .map_err(|reason| diagnostics.error(self.line, format!("<{}> {reason}", self.name), fix))
            .ok()
    }

    /// Reports the element's value as invalid.
    pub fn report_invalid(&self, fix: &str, diagnostics: &mut Diagnostics) {
        let fix = spelling_advice(self.text()).map_or(fix.into(), |advice| format!("{advice}; {fix}"));
        diagnostics.error(self.line, format!("<{}> cannot be {:?}", self.name, self.text()), fix);
    }

    /// Reports a nested element or an unfilled placeholder as an error. Call this before using the element's value.
    pub(crate) fn check_value(&self, diagnostics: &mut Diagnostics) {
        if let Some(inner) = self.children.first() {
            let fix = format!("end <{}> before it, or write &lt; for a < that is text", self.name);
            diagnostics.error(inner.line, format!("<{}> is not allowed inside <{}>", inner.name, self.name), fix);
        }
        // In a command, the placeholder may be meant for a shell to expand.
        if self.placeholder.is_some() && !["cmd", "command_line"].contains(&self.name.as_str()) {
            diagnostics.escalate_placeholder(self.line);
        }
    }

    /// Warns of text in an element that should hold only other elements. A line that starts with `#` is not a comment.
    pub fn warn_of_stray_text(&self, diagnostics: &mut Diagnostics) {
        if let Some(text) = self.text().lines().next().filter(|_| self.placeholder.is_none()) {
            let holder = if self.name.is_empty() { "the file".into() } else { format!("<{}>", self.name) };
            let problem = format!("{holder} contains stray text, {:?}, which is ignored", text.trim());
            diagnostics.warning(self.line, problem, "put it in an element, or between <!-- and -->");
        }
    }
}
