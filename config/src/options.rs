//! Typed access to the options of one section.

use crate::diagnostic::{MAX_DIAGNOSTICS, closest_match};
use crate::element::ConfigElement;
use crate::number::parse_integer;
use crate::{Diagnostics, Pattern};
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) const FLAG_FIX: &str = "write 1 for on or 0 for off";
pub(crate) const WEB_ADDRESS_FIX: &str = "write an address that starts with http:// or https://";

/// Hands out the options of one section by name, and remembers which were asked for.
pub struct OptionReader<'a, 'f> {
    pub section: &'a ConfigElement,
    pub diagnostics: &'f mut Diagnostics,
    asked: Vec<&'static str>,
    /// The prefixes given to `any_flag`. An option that starts with one is not unknown.
    prefixes: Vec<&'static str>,
}

impl<'a, 'f> OptionReader<'a, 'f> {
    pub fn new(section: &'a ConfigElement, diagnostics: &'f mut Diagnostics) -> OptionReader<'a, 'f> {
        OptionReader { section, diagnostics, asked: Vec::new(), prefixes: Vec::new() }
    }

    /// The names that have been asked for, in that order.
    pub fn asked(&self) -> &[&'static str] {
        &self.asked
    }

    /// Returns the option with this name. As in BOINC, the last occurrence wins. Earlier ones get a warning.
    pub(crate) fn take(&mut self, name: &'static str) -> Option<&'a ConfigElement> {
        let asked_before = self.asked.contains(&name);
        self.asked.push(name);
        let mut all = self.section.children.iter().rev().filter(|option| option.name == name);
        let last = all.next()?;
        if asked_before {
            return Some(last);
        }
        for earlier in all {
            self.diagnostics.warning(earlier.line, format!("<{name}> is set again on line {}", last.line), "keep one");
        }
        Some(last)
    }

    /// Returns an option that must hold text and no child elements.
    pub fn value(&mut self, name: &'static str) -> Option<&'a ConfigElement> {
        self.take(name).inspect(|option| option.check_value(self.diagnostics))
    }

    /// Parses an option. If `parse` fails, reports the value as invalid, with the advice `fix`.
    pub(crate) fn parsed<T>(
        &mut self,
        name: &'static str,
        fix: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let option = self.value(name)?;
        let value = parse(option.text());
        if value.is_none() {
            option.report_invalid(fix, self.diagnostics);
        }
        value
    }

    pub(crate) fn text(&mut self, name: &'static str) -> Option<String> {
        self.value(name).map(|option| option.text().to_owned()).filter(|text| !text.is_empty())
    }

    pub(crate) fn web_address(&mut self, name: &'static str) -> Option<String> {
        self.parsed(name, WEB_ADDRESS_FIX, web_address)
    }

    pub fn flag(&mut self, name: &'static str) -> bool {
        let Some(option) = self.value(name) else { return false };
        if option.flag().is_none() {
            option.report_invalid(FLAG_FIX, self.diagnostics);
        }
        option.flag() == Some(true)
    }

    pub fn number(&mut self, name: &'static str, range: RangeInclusive<f64>) -> Option<f64> {
        self.value(name)?.number_in(range, self.diagnostics)
    }

    pub(crate) fn count(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        let fix = format!("write a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &fix, |text| parse_integer(text)?.try_into().ok().filter(|number| range.contains(number)))
    }

    pub(crate) fn seconds(&mut self, name: &'static str) -> Option<Duration> {
        self.number(name, 0.0..=365.0 * 86_400.0).map(Duration::from_secs_f64)
    }

    pub(crate) fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let fix = format!("write one of {}", choices.iter().map(|&(word, _)| word).collect::<Vec<_>>().join(", "));
        self.parsed(name, &fix, |text| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
        })
    }

    /// Returns every occurrence of an option that may repeat.
    pub(crate) fn all(&mut self, name: &'static str) -> Vec<&'a ConfigElement> {
        self.asked.push(name);
        self.section.children.iter().filter(|option| option.name == name).collect()
    }

    /// Returns every occurrence of an option that must hold text and no child elements.
    pub fn values(&mut self, name: &'static str) -> Vec<&'a ConfigElement> {
        let all = self.all(name);
        all.iter().for_each(|option| option.check_value(self.diagnostics));
        all
    }

    pub(crate) fn patterns(&mut self, name: &'static str) -> Vec<Pattern> {
        let all = self.values(name);
        for empty in all.iter().filter(|option| option.text().is_empty()) {
            empty.report_invalid("it would match every host; give it a value, or remove it", self.diagnostics);
        }
        all.into_iter().filter_map(|option| option.pattern(self.diagnostics)).collect()
    }

    /// Whether any flag is on whose name starts with `prefix` and has not been asked for.
    pub(crate) fn any_flag(&mut self, prefix: &'static str) -> bool {
        self.prefixes.push(prefix);
        let others = self.section.children.iter().filter(|option| !self.asked.contains(&option.name.as_str()));
        others.filter(|option| option.name.starts_with(prefix)).any(|option| option.flag() != Some(false))
    }

    /// Warns of known options that muster ignores, so that they are not reported as misspellings of other options.
    pub(crate) fn warn_of_ignored(&mut self, names: &[&'static str], fix: &str) {
        for option in names.iter().flat_map(|name| self.all(name)).collect::<Vec<_>>() {
            self.diagnostics.warning(option.line, format!("muster does not act on <{}>", option.name), fix);
        }
    }

    pub(crate) fn warn_of_unknown(self, without_effect: &[&str]) {
        let known = |name: &str| {
            self.asked.contains(&name)
                || without_effect.contains(&name)
                || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        for option in self.section.children.iter().filter(|option| !known(&option.name)).take(MAX_DIAGNOSTICS + 1) {
            let fix = match closest_match(&option.name, self.asked.iter().copied()) {
                Some(name) => format!("did you mean <{name}>?"),
                None => "remove it to silence this warning".into(),
            };
            self.diagnostics.warning(option.line, format!("muster does not act on <{}>", option.name), fix);
        }
        self.section.warn_of_stray_text(self.diagnostics);
    }
}

pub(crate) fn web_address(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let scheme = ["http", "https"].into_iter().find(|it| it.eq_ignore_ascii_case(scheme))?;
    (!rest.contains(|c: char| c == '<' || c.is_whitespace())).then(|| format!("{scheme}://{rest}"))
}
