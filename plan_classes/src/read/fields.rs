//! Reads the children of one `<plan_class>` as checked values. A child that is never asked for is reported as unknown.

use crate::quantity::Bounds;
use muster_config::{ConfigElement, Diagnostics, OptionReader, Pattern, closest_match};
use std::ops::RangeInclusive;

/// Whole numbers up to this are exact as floats.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// Reads a class's elements more strictly than other options are read, because an empty value or a misspelled name
/// would change which hosts get work.
pub(super) struct ClassFields<'a, 'f> {
    options: OptionReader<'a, 'f>,
}

impl<'a, 'f> ClassFields<'a, 'f> {
    pub(super) fn new(class: &'a ConfigElement, diagnostics: &'f mut Diagnostics) -> ClassFields<'a, 'f> {
        ClassFields { options: OptionReader::new(class, diagnostics) }
    }

    pub(super) fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.non_empty(name).map(ConfigElement::text)
    }

    /// Returns the element unless it is empty, which is an error. An empty `<gpu_type>` or pattern would silently admit
    /// every host.
    fn non_empty(&mut self, name: &'static str) -> Option<&'a ConfigElement> {
        let element = self.options.value(name)?;
        if element.text().is_empty() {
            self.options.diagnostics.error(element.line, format!("<{name}> is empty"), "give it a value");
            return None;
        }
        Some(element)
    }

    pub(super) fn texts(&mut self, name: &'static str) -> Vec<String> {
        let texts = self.options.values(name).into_iter().map(ConfigElement::text);
        texts.filter(|text| !text.is_empty()).map(String::from).collect()
    }

    pub(super) fn flag(&mut self, name: &'static str) -> bool {
        self.options.flag(name)
    }

    pub(super) fn pattern(&mut self, name: &'static str) -> Option<Pattern> {
        self.non_empty(name)?.pattern(self.options.diagnostics)
    }

    pub(super) fn number(&mut self, name: &'static str, range: RangeInclusive<f64>) -> Option<f64> {
        self.options.number(name, range)
    }

    /// Reads a whole number, or returns zero if the element is absent. `example` shows in messages how to write one.
    pub(super) fn integer(&mut self, name: &'static str, example: &str) -> f64 {
        self.options.value(name).map_or(0.0, |element| self.parse_integer(element, example))
    }

    pub(super) fn integers(&mut self, name: &'static str, example: &str) -> Vec<f64> {
        self.options.values(name).into_iter().map(|element| self.parse_integer(element, example)).collect()
    }

    fn parse_integer(&mut self, element: &ConfigElement, example: &str) -> f64 {
        let number =
            element.integer().map(|whole| whole as f64).filter(|whole| (0.0..=MAX_EXACT_INTEGER).contains(whole));
        if number.is_none() {
            self.reject(element, format!("write a whole number, such as {example}"));
        }
        let number = number.unwrap_or(0.0);
        // Warn of a version that is too small to be in packed form. Driver revisions are exempt: they have no minimum.
        let packed = example.split_once(" for ").filter(|_| !element.name.ends_with("_revision"));
        if packed.is_some_and(|(whole, _)| (1.0..if whole.len() > 3 { 1000.0 } else { 100.0 }).contains(&number)) {
            let problem = format!("<{}> is {number}, which is below any real version", element.name);
            self.options.diagnostics.warning(element.line, problem, format!("write it as {example}"));
        }
        number
    }

    pub(super) fn bounds(&mut self, [min_name, max_name]: [&'static str; 2], example: &str) -> Bounds {
        let bounds = Bounds { min: self.integer(min_name, example), max: self.integer(max_name, example) };
        let are_crossed = bounds.max > 0.0 && bounds.max < bounds.min;
        if let Some(element) = self.options.section.child(max_name).filter(|_| are_crossed) {
            self.reject(element, format!("make it at least <{min_name}>, which is {}", bounds.min));
        }
        bounds
    }

    /// Reads elements that take effect only if `condition` holds, and warns of any that are given when it does not.
    pub(super) fn only_if<T>(&mut self, condition: bool, missing: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.options.asked().len();
        let value = read(self);
        let class = self.options.section;
        let names = &self.options.asked()[first..];
        let has_no_effect =
            |child: &&ConfigElement| !condition && names.contains(&&*child.name) && child.flag() != Some(false);
        for element in class.children.iter().filter(has_no_effect).collect::<Vec<_>>() {
            let problem = format!("<{}> has no effect without {missing}", element.name);
            self.options.diagnostics.warning(element.line, problem, "add what is missing, or remove this element");
        }
        value
    }

    fn reject(&mut self, element: &ConfigElement, fix: String) {
        element.report_invalid(&fix, self.options.diagnostics);
    }

    /// Returns the known element that `given` misspells or differs from by one word, as `min_gpu_ram` does.
    fn suggest_name(&self, given: &str) -> Option<&'static str> {
        let drops_a_word = |long: &str, short: &str| {
            let words: Vec<_> = long.split('_').collect();
            words.len() > 2
                && (0..words.len()).any(|index| [&words[..index], &words[index + 1..]].concat().join("_") == short)
        };
        let mut known = self.options.asked().iter().copied();
        closest_match(given, known.clone())
            .or_else(|| known.find(|name| drops_a_word(name, given) || drops_a_word(given, name)))
    }

    pub(super) fn report_unknown(self) {
        let class = self.options.section;
        let unknown: Vec<_> =
            class.children.iter().filter(|child| !self.options.asked().contains(&&*child.name)).collect();
        for element in unknown {
            let name = &element.name;
            let line = element.line;
            let problem = format!("<{name}> is not an element of a plan class");
            let suggestion = self.suggest_name(name);
            let diagnostics = &mut *self.options.diagnostics;
            match suggestion {
                Some(suggestion) => diagnostics.error(line, problem, format!("did you mean <{suggestion}>?")),
                None if name == super::CLASS => {
                    diagnostics.error(line, problem, "close the previous class with </plan_class>")
                }
                None => diagnostics.warning(line, problem, "it is ignored; remove it to silence this warning"),
            }
        }
        class.warn_of_stray_text(self.options.diagnostics);
    }
}
