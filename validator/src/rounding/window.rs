//! Reads an output through a buffer of a fixed size that allows looking ahead.

use std::io::{self, Read};

/// No word, number or header that is examined as a whole is longer than this.
const LOOKAHEAD_BYTES: usize = 1024;
const READ_BYTES: u64 = 64 << 10;

pub(super) struct Window<R> {
    output: R,
    buffer: Vec<u8>,
    start: usize,
    has_ended: bool,
}

impl<R: Read> Window<R> {
    pub(super) fn new(output: R) -> Window<R> {
        Window { output, buffer: Vec::new(), start: 0, has_ended: false }
    }

    /// Returns the next `LOOKAHEAD_BYTES` bytes, or fewer at the end of the output.
    pub(super) fn ahead(&mut self) -> io::Result<&[u8]> {
        if self.buffer.len() - self.start < LOOKAHEAD_BYTES && !self.has_ended {
            self.buffer.drain(..self.start);
            self.start = 0;
            let count = self.output.by_ref().take(READ_BYTES).read_to_end(&mut self.buffer)?;
            self.has_ended = (count as u64) < READ_BYTES;
        }
        Ok(&self.buffer[self.start..self.buffer.len().min(self.start + LOOKAHEAD_BYTES)])
    }

    pub(super) fn advance(&mut self, count: usize) {
        self.start += count;
    }
}
