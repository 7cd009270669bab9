//! What a task's program used, as the wrapper measured it. The client's own figures are too coarse for a short task.

use std::fmt;

const PREFIX: &str = "wrapper: it used ";
/// A host's figures are cut to these bounds, which no real task reaches.
const MAX_SECONDS: f64 = 1e10;
const MAX_MEMORY_BYTES: u64 = 1 << 50;

/// It is displayed as the line with which the wrapper ends a task's stderr.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The time for which the program ran. Setting up its folder and suspension are not counted.
    pub elapsed_seconds: f64,
    pub cpu_seconds: f64,
    /// In bytes, or zero if the host could not measure it.
    pub peak_memory: u64,
}

impl Usage {
    /// Removes the wrapper's line from a task's stderr, and returns its figures. Only the last such line is the wrapper's.
    pub fn take_from(stderr: &mut String) -> Option<Usage> {
        let start = stderr.rfind(PREFIX)?;
        let line = stderr[start..].split_inclusive('\n').next()?;
        let end = start + line.len();
        let usage = Usage::parse(line)?;
        stderr.replace_range(start..end, "");
        Some(usage)
    }

    pub fn parse(line: &str) -> Option<Usage> {
        let (elapsed, rest) = line.trim_end().strip_prefix(PREFIX)?.split_once(" s, ")?;
        let (cpu, memory) = rest.split_once(" s of CPU and ")?;
        Usage::from_words(elapsed, cpu, memory.strip_suffix(" bytes of memory")?)
    }

    pub(crate) fn from_words(elapsed: &str, cpu: &str, memory: &str) -> Option<Usage> {
        let seconds = |word: &str| Some(word.parse().ok().filter(|&seconds: &f64| seconds >= 0.0)?.min(MAX_SECONDS));
        Some(Usage {
            elapsed_seconds: seconds(elapsed)?,
            cpu_seconds: seconds(cpu)?,
            peak_memory: memory.parse::<u64>().ok()?.min(MAX_MEMORY_BYTES),
        })
    }

    /// Returns the use of this run and a later one together.
    pub fn followed_by(self, later: Usage) -> Usage {
        Usage {
            elapsed_seconds: self.elapsed_seconds + later.elapsed_seconds,
            cpu_seconds: self.cpu_seconds + later.cpu_seconds,
            peak_memory: self.peak_memory.max(later.peak_memory),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Usage { elapsed_seconds, cpu_seconds, peak_memory } = self;
        write!(f, "{PREFIX}{elapsed_seconds:.6} s, {cpu_seconds:.6} s of CPU and {peak_memory} bytes of memory")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_is_taken_wherever_the_program_left_off() {
        let usage = Usage { elapsed_seconds: 0.05, cpu_seconds: 0.000125, peak_memory: 3 << 20 };
        let forged = Usage::default();
        for line_end in ["\n", "\r\n"] {
            let mut stderr = format!("<stderr_txt>\n{forged}\nno line end{usage}{line_end}\n</stderr_txt>");
            assert_eq!(Usage::take_from(&mut stderr), Some(usage));
            assert_eq!(stderr, format!("<stderr_txt>\n{forged}\nno line end\n</stderr_txt>"));
        }
    }

    #[test]
    fn a_hosts_figures_are_bounded() {
        let parse =
            |seconds| Usage::parse(&format!("{PREFIX}{seconds} s, 1 s of CPU and {} bytes of memory", u64::MAX));
        assert_eq!(["NaN", "-1", "", "é"].map(parse), [None; 4]);
        let bounded = Usage { elapsed_seconds: MAX_SECONDS, cpu_seconds: 1.0, peak_memory: MAX_MEMORY_BYTES };
        assert_eq!(parse("inf"), Some(bounded));
    }
}
