//! The children of one `<plan_class>`, as checked values. Whatever nobody asks for is unknown.

use crate::quantity::Bounds;
use muster_config::{Diagnostics, Element, Pattern, nearest};
use std::ops::RangeInclusive;

/// Whole numbers up to this are exact as floats.
const LARGEST: f64 = (1u64 << 53) as f64;

pub(super) struct Fields<'a, 'f> {
    class: &'a Element,
    found: &'f mut Diagnostics,
    asked: Vec<&'static str>,
}

impl<'a, 'f> Fields<'a, 'f> {
    pub(super) fn new(class: &'a Element, found: &'f mut Diagnostics) -> Fields<'a, 'f> {
        Fields { class, found, asked: Vec::new() }
    }

    fn all(&mut self, name: &'static str) -> Vec<&'a Element> {
        self.asked.push(name);
        let elements: Vec<_> = self.class.children.iter().filter(|child| child.name == name).collect();
        elements.iter().for_each(|element| element.check_value(self.found));
        elements
    }

    fn last(&mut self, name: &'static str) -> Option<&'a Element> {
        let mut elements = self.all(name);
        let last = elements.pop()?;
        for earlier in elements {
            let problem = format!("<{name}> is given again on line {}, and the last counts", last.line);
            self.found.warning(earlier.line, problem, "remove one");
        }
        Some(last)
    }

    pub(super) fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.filled(name).map(Element::text)
    }

    /// An empty `<gpu_type>` or pattern would quietly admit every host.
    fn filled(&mut self, name: &'static str) -> Option<&'a Element> {
        let element = self.last(name)?;
        if element.text().is_empty() {
            self.found.error(element.line, format!("<{name}> is empty"), "give it a value");
            return None;
        }
        Some(element)
    }

    pub(super) fn texts(&mut self, name: &'static str) -> Vec<String> {
        self.all(name).into_iter().map(Element::text).filter(|text| !text.is_empty()).map(String::from).collect()
    }

    pub(super) fn flag(&mut self, name: &'static str) -> bool {
        let Some(element) = self.last(name) else { return false };
        if element.flag().is_none() {
            self.refuse(element, format!("write <{name}/> or 1 for yes, and 0 for no"));
        }
        element.flag() == Some(true)
    }

    pub(super) fn pattern(&mut self, name: &'static str) -> Option<Pattern> {
        let element = self.filled(name)?;
        let fix = "correct it, with a backslash before each ( [ { * + ? that is meant literally";
        Pattern::new(element.text()).map_err(|why| self.found.error(element.line, format!("<{name}> {why}"), fix)).ok()
    }

    pub(super) fn number(&mut self, name: &'static str, range: RangeInclusive<f64>) -> Option<f64> {
        self.last(name)?.number_in(range, self.found)
    }

    /// Zero if it is absent. `example` shows how a figure is written as a whole number.
    pub(super) fn whole(&mut self, name: &'static str, example: &str) -> f64 {
        self.last(name).map_or(0.0, |element| self.whole_in(element, example))
    }

    pub(super) fn wholes(&mut self, name: &'static str, example: &str) -> Vec<f64> {
        self.all(name).into_iter().map(|element| self.whole_in(element, example)).collect()
    }

    fn whole_in(&mut self, element: &Element, example: &str) -> f64 {
        let number = element.whole().map(|whole| whole as f64).filter(|whole| (0.0..=LARGEST).contains(whole));
        if number.is_none() {
            self.refuse(element, format!("write a whole number, such as {example}"));
        }
        number.unwrap_or(0.0)
    }

    pub(super) fn bounds(&mut self, [least, most]: [&'static str; 2], example: &str) -> Bounds {
        let bounds = Bounds { least: self.whole(least, example), most: self.whole(most, example) };
        if let Some(element) = self.class.child(most).filter(|_| bounds.most > 0.0 && bounds.most < bounds.least) {
            self.refuse(element, format!("raise it to <{least}>, which is {}, or above", bounds.least));
        }
        bounds
    }

    /// Reads elements that count only if `condition` holds, and warns of those that are given in vain.
    pub(super) fn only_if<T>(&mut self, condition: bool, missing: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.asked.len();
        let value = read(self);
        let idle = self.class.children.iter().filter(|child| !condition && self.asked[first..].contains(&&*child.name));
        for element in idle.filter(|element| element.flag() != Some(false)) {
            let problem = format!("<{}> has no effect without {missing}", element.name);
            self.found.warning(element.line, problem, "add that, or remove this");
        }
        value
    }

    fn refuse(&mut self, element: &Element, fix: String) {
        element.refuse(&fix, self.found);
    }

    /// The element that `given` is a misspelling of, or the same as but for one word, like `min_gpu_ram`.
    fn meant_by(&self, given: &str) -> Option<&'static str> {
        let drops_a_word = |long: &str, short: &str| {
            let words: Vec<_> = long.split('_').collect();
            words.len() > 2 && (0..words.len()).any(|at| [&words[..at], &words[at + 1..]].concat().join("_") == short)
        };
        let mut known = self.asked.iter().copied();
        nearest(given, known.clone()).or_else(|| known.find(|it| drops_a_word(it, given) || drops_a_word(given, it)))
    }

    pub(super) fn report_the_rest(self) {
        for element in self.class.children.iter().filter(|child| !self.asked.contains(&&*child.name)) {
            let (name, line) = (&element.name, element.line);
            let problem = format!("a plan class has no <{name}>");
            match self.meant_by(name) {
                Some(near) => self.found.error(line, problem, format!("did you mean <{near}>?")),
                None if name == super::CLASS => self.found.error(line, problem, "end the class before this one"),
                None => self.found.warning(line, problem, "it is ignored; remove it to silence this"),
            }
        }
        self.class.warn_of_loose_text(self.found);
    }
}
