//! Sets up the log, in which each event is exactly one line of text or JSON.

use anyhow::{Context, Result};
use std::fmt::{self, Write};
use std::io::IsTerminal;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

/// Starts logging to stderr. `MUSTER_LOG`, such as `debug` or `plans=debug`, overrides `level`.
pub(crate) fn start_logging(level: &str, as_json: bool) -> Result<()> {
    let wanted = std::env::var("MUSTER_LOG").unwrap_or_default();
    let directives = [level, "sqlx=error"].into_iter().chain(wanted.split(',').filter(|part| !part.is_empty()));
    let filter: Targets = Vec::from_iter(directives).join(",").parse().with_context(|| {
        format!("MUSTER_LOG is {wanted:?}; set it to a level such as debug, or to a list such as info,plans=debug")
    })?;
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && !as_json)
        .with_target(false)
        .log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    if as_json {
        registry.with(log.json().flatten_event(true)).init()
    } else {
        let fields = debug_fn(|line, field, value| write_field(line, field.name(), value));
        registry.with(log.fmt_fields(fields.delimited(" "))).init()
    }
    Ok(())
}

/// Writes a field of a text line. It escapes line breaks and other control characters, so that text from a host or a
/// user cannot forge a line or command a terminal.
fn write_field(line: &mut impl Write, name: &str, value: &dyn fmt::Debug) -> fmt::Result {
    if name != "message" {
        write!(line, "{name}=")?;
    }
    format!("{value:?}").chars().try_for_each(|character| {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            write!(line, "{}", character.escape_default())
        } else {
            line.write_char(character)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_stays_on_its_line() {
        let mut line = String::new();
        write_field(&mut line, "reason", &format_args!("né\r\n INFO serving\u{1b}[2J\u{2028}")).unwrap();
        assert_eq!(line, r"reason=né\r\n INFO serving\u{1b}[2J\u{2028}");
    }
}
