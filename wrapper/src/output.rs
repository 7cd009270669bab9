//! What the wrapper is told about a task's outputs, and how it reports one that is too large.

use std::fmt;

const OVERSIZED_PREFIX: &str = "wrapper: the output ";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputRule {
    pub name: String,
    pub max_size: u64,
    pub optional: bool,
    /// The name is that of a folder or a pattern, whose files are returned as one archive.
    pub packed: bool,
}

impl OutputRule {
    /// The form is `MAX_SIZE/FLAGS/NAME`.
    pub(crate) fn to_text(&self) -> String {
        let optional = if self.optional { "o" } else { "" };
        let packed = if self.packed { "p" } else { "" };
        format!("{}/{optional}{packed}/{}", self.max_size, self.name)
    }

    pub(crate) fn parse(text: &str) -> Option<OutputRule> {
        let (max_size, rest) = text.split_once('/')?;
        let (flags, name) = rest.split_once('/')?;
        Some(OutputRule {
            name: name.into(),
            max_size: max_size.parse().ok()?,
            optional: flags.contains('o'),
            packed: flags.contains('p'),
        })
    }
}

/// It is displayed as a line of the task's stderr, since the client reports no size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OversizedOutput {
    pub name: String,
    pub size: u64,
    pub max_size: u64,
}

impl OversizedOutput {
    /// Reads the last such line of a task's stderr.
    pub fn find(stderr: &str) -> Option<OversizedOutput> {
        let line = stderr.rsplit_once(OVERSIZED_PREFIX)?.1.lines().next()?;
        let (rest, max_size) = line.rsplit_once(" bytes, but its limit is ")?;
        let (name, size) = rest.rsplit_once(" has ")?;
        Some(OversizedOutput { name: name.into(), size: size.parse().ok()?, max_size: max_size.parse().ok()? })
    }
}

impl fmt::Display for OversizedOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OversizedOutput { name, size, max_size } = self;
        write!(f, "{OVERSIZED_PREFIX}{name} has {size} bytes, but its limit is {max_size}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_an_output_is_found_in_stderr() {
        let oversized = OversizedOutput { name: "it has 1".into(), size: 30, max_size: 20 };
        assert_eq!(OversizedOutput::find(&format!("<stderr_txt>\n{oversized}\r\nmore")), Some(oversized));
    }
}
