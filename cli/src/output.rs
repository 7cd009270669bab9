//! Results go to stdout, as text or JSON. Progress, advice and errors go to stderr.

use anyhow::Result;
pub(crate) use muster_protocol::text::{counted, shell_word, without_control_chars};
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};
use std::io::{self, BufWriter, StdoutLock, Write};

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

/// The error for a stdout pipe that its reader has closed, as `head` does. The command still exits with success.
#[derive(Debug)]
pub(crate) struct StdoutClosed;

impl Display for StdoutClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed by its reader")
    }
}

impl std::error::Error for StdoutClosed {}

impl Output {
    pub(crate) fn result(self, object: impl Serialize, text: impl Display) -> Result<()> {
        if self.json { print_with(|stdout| Ok(serde_json::to_writer(stdout, &object)?)) } else { print(text) }
    }

    /// Prints more text after a result. In JSON mode the text goes to stderr, so that stdout holds only the JSON
    /// object.
    pub(crate) fn add(self, text: impl Display) -> Result<()> {
        if self.json {
            note(text);
            return Ok(());
        }
        print(text)
    }

    /// Prints advice to stderr, except in JSON mode.
    pub(crate) fn advise(self, text: impl Display) {
        if !self.json {
            note(text);
        }
    }
}

pub(crate) fn print(text: impl Display) -> Result<()> {
    print_with(|stdout| write!(stdout, "{text}"))
}

/// Prints what `write` writes, and ends the line. A long text is neither held in memory nor written line by line.
fn print_with(write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| writeln!(stdout)).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(StdoutClosed.into()),
        written => Ok(written?),
    }
}

pub(crate) fn note(text: impl Display) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        note(format_args!("warning: {warning}"));
    }
}

/// Pairs that are printed as a JSON object, in their order.
pub(crate) struct OrderedMap<K, V>(pub(crate) Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for OrderedMap<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// Formats credit with two decimals, or with four below 0.1 so that a small amount does not look like zero.
pub(crate) fn credit(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("{amount:.4}") } else { format!("{amount:.2}") }
}
