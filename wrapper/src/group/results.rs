//! The group's upload. Each task has a header line, then the end of its stderr, and then the bytes of its outputs.
//!
//! The tasks come in the manifest's order. If the group stopped early, the last tasks are left out: they were not run.

use crate::usage::Usage;
use std::io::{self, BufRead, ErrorKind, Read};

/// A header has this much room for its first words, and for the size of each output.
const MAX_HEADER_BYTES: u64 = 200;
const MAX_SIZE_WORD_BYTES: u64 = 21;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskResult {
    pub ending: Ending,
    pub usage: Usage,
    /// What the client would report of the task's stderr, without the line of its usage.
    pub stderr: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// Holds each output's size, or `None` for one that the program did not write.
    Succeeded(Vec<Option<u64>>),
    /// Holds the status with which the wrapper of a lone task would exit, which is not zero.
    Exited(i32),
    TimeLimit,
    /// Holds the bytes that the task had on the disk.
    DiskLimit(u64),
    /// Holds the output's position. The task's stderr has its size, as an `OversizedOutput`.
    OutputTooLarge(usize),
    /// Holds the position of an output that is not optional.
    OutputMissing(usize),
    /// The task has not failed, but runs too long or returns too much for a group. It must be sent alone.
    Outgrown,
}

impl TaskResult {
    /// The client reports this much of a lone task's stderr.
    pub const MAX_STDERR_BYTES: usize = 63 << 10;

    /// Returns all that comes before the task's outputs.
    pub fn to_text(&self) -> String {
        let Usage { elapsed_seconds, cpu_seconds, peak_memory } = self.usage;
        let ending = match &self.ending {
            Ending::Succeeded(sizes) => {
                let words = sizes.iter().map(|size| size.map_or(" -".into(), |size| format!(" {size}")));
                format!("succeeded{}", String::from_iter(words))
            }
            Ending::Exited(status) => format!("exited {status}"),
            Ending::TimeLimit => "time-limit".into(),
            Ending::DiskLimit(size) => format!("disk-limit {size}"),
            Ending::OutputTooLarge(position) => format!("too-large {position}"),
            Ending::OutputMissing(position) => format!("missing {position}"),
            Ending::Outgrown => "outgrown".into(),
        };
        let stderr = &self.stderr;
        format!("{elapsed_seconds:.6} {cpu_seconds:.6} {peak_memory} {} {ending}\n{stderr}", stderr.len())
    }

    /// Reads the next task's result, up to where its outputs begin. Returns `None` at the end of the file.
    ///
    /// `output_count` is the number of outputs that each task has. Every position is below it, and a success has that
    /// many sizes. The caller must check those against the outputs' limits, and read no more tasks than it sent.
    pub fn read(results: &mut impl BufRead, output_count: usize) -> io::Result<Option<TaskResult>> {
        let damaged = || io::Error::new(ErrorKind::InvalidData, "the group's results are damaged");
        let mut line = String::new();
        if results.take(MAX_HEADER_BYTES + MAX_SIZE_WORD_BYTES * output_count as u64).read_line(&mut line)? == 0 {
            return Ok(None);
        }
        let (usage, stderr_bytes, ending) = parse_header(&line, output_count).ok_or_else(damaged)?;
        let mut stderr = vec![0; stderr_bytes];
        results.read_exact(&mut stderr)?;
        Ok(Some(TaskResult { ending, usage, stderr: String::from_utf8(stderr).map_err(|_| damaged())? }))
    }
}

fn parse_header(line: &str, output_count: usize) -> Option<(Usage, usize, Ending)> {
    let words = Vec::from_iter(line.strip_suffix('\n')?.split(' '));
    let [elapsed, cpu, memory, stderr_bytes, ending @ ..] = &words[..] else { return None };
    let position = |word: &str| word.parse().ok().filter(|&position| position < output_count);
    let ending = match ending {
        ["succeeded", sizes @ ..] if sizes.len() == output_count => {
            let size = |word: &&str| if *word == "-" { Some(None) } else { word.parse().ok().map(Some) };
            Ending::Succeeded(sizes.iter().map(size).collect::<Option<_>>()?)
        }
        ["exited", status] => Ending::Exited(status.parse().ok().filter(|&status| status != 0)?),
        ["time-limit"] => Ending::TimeLimit,
        ["disk-limit", size] => Ending::DiskLimit(size.parse().ok()?),
        ["too-large", word] => Ending::OutputTooLarge(position(word)?),
        ["missing", word] => Ending::OutputMissing(position(word)?),
        ["outgrown"] => Ending::Outgrown,
        _ => return None,
    };
    let stderr_bytes = stderr_bytes.parse().ok().filter(|&bytes| bytes <= TaskResult::MAX_STDERR_BYTES)?;
    Some((Usage::from_words(elapsed, cpu, memory)?, stderr_bytes, ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ending_survives() {
        let endings = [
            Ending::Succeeded(vec![Some(u64::MAX), None]),
            Ending::Exited(i32::MIN),
            Ending::TimeLimit,
            Ending::DiskLimit(5),
            Ending::OutputTooLarge(1),
            Ending::OutputMissing(0),
            Ending::Outgrown,
        ];
        let usage = Usage { elapsed_seconds: 0.25, cpu_seconds: 0.125, peak_memory: 9 };
        let results = endings.map(|ending| TaskResult { ending, usage, stderr: "é\n1 1 1 0 outgrown\n".into() });
        let text = String::from_iter(results.iter().map(TaskResult::to_text));
        let mut rest = text.as_bytes();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| TaskResult::read(&mut rest, 2).unwrap())), results);
    }

    #[test]
    fn damaged_results_are_refused() {
        let long = format!("1 1 1 0 exited {}1\n", "0".repeat(300));
        let cases = [
            "1 1 1 0 outgrown",
            "1 1 1 5 outgrown\nabc",
            "1 1 1 99999999999 outgrown\n",
            "NaN 1 1 0 outgrown\n",
            "1 1 1 0 exited 0\n",
            "1 1 1 0 missing 1\n",
            "1 1 1 0 succeeded\n",
            "1 1 1 0 succeeded -1\n",
            &long,
        ];
        for text in cases {
            assert!(TaskResult::read(&mut text.as_bytes(), 1).is_err(), "{text}");
        }
    }
}
