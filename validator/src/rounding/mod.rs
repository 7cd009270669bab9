//! Compares two outputs as the default validator does for an app that runs on several platforms or devices. Neither
//! output is held in memory.

mod binary;
mod number;
mod text;
mod window;

use crate::Difference;
use std::io::{self, Read};
use window::Window;

/// How alike two outputs are, from the most alike to the least. Only the first two count as the same answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The bytes are the same, or the validator that the admin chose accepts both outputs.
    Same,
    /// Only line ends, the spelling of numbers and their last digits differ.
    Rounded,
    /// The numbers are as near as two computers' maths libraries can leave them in double precision.
    Close,
    /// The numbers are as near as two models of GPU can leave them in single precision.
    Similar,
    Different,
}

impl Likeness {
    pub fn agrees(self) -> bool {
        self <= Likeness::Rounded
    }
}

impl From<bool> for Likeness {
    fn from(agrees: bool) -> Likeness {
        if agrees { Likeness::Same } else { Likeness::Different }
    }
}

/// The outcome of comparing two outputs with allowance for rounding.
#[derive(Debug)]
pub struct RoundingComparison {
    pub likeness: Likeness,
    /// The first place at which the outputs do not agree.
    pub difference: Option<Difference>,
}

impl RoundingComparison {
    pub fn of(one: impl Read, other: impl Read) -> io::Result<RoundingComparison> {
        let mut one = Window::new(one);
        let mut other = Window::new(other);
        let mut comparison = RoundingComparison { likeness: Likeness::Same, difference: None };
        if one.ahead()?.iter().chain(other.ahead()?).copied().any(text::is_binary) {
            binary::compare(one, other, &mut comparison)?;
        } else {
            text::compare(one, other, &mut comparison)?;
        }
        Ok(comparison)
    }

    /// Records how alike the outputs are at one place. Returns whether reading on could change the outcome.
    fn record(&mut self, likeness: Likeness, place: impl FnOnce() -> Difference) -> bool {
        if !likeness.agrees() {
            self.difference.get_or_insert_with(place);
        }
        self.likeness = self.likeness.max(likeness);
        self.likeness != Likeness::Different
    }
}
