//! Bisects a failed transaction to find the item at fault, so that the other items need not fail too.

use std::ops::Range;

/// A bisection over the indices of a list. It first yields the whole range, and then both halves of any part that is
/// split.
pub(crate) struct Bisect {
    untried: Vec<Range<usize>>,
}

impl Bisect {
    pub(crate) fn new(length: usize) -> Bisect {
        Bisect { untried: Vec::from_iter(std::iter::once(0..length)) }
    }

    pub(crate) fn next_part(&mut self) -> Option<Range<usize>> {
        self.untried.pop()
    }

    /// Makes the halves of `part`, which has at least two items, the next parts.
    pub(crate) fn split(&mut self, part: Range<usize>) {
        let middle = part.start.midpoint(part.end);
        self.untried.extend([middle..part.end, part.start..middle]);
    }
}
