//! Reads the lines of `create_work --stdin`, each of which describes a job.

use super::flags::{id, integer, remote_file};
use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_project::operations::{JobInput, JobRequest};
use muster_protocol::{HostId, UserId, command_line};
use muster_validator::JobTarget;
use std::io::{BufRead, Read};

const MAX_LINE_BYTES: usize = 64 << 10;
/// The lines are limited because all of them are held in memory until the last is checked.
const MAX_LINES: usize = 1_000_000;
const FLAGS: [&str; 8] = [
    "command_line",
    "priority",
    "remote_file",
    "result_template",
    "target_host",
    "target_user",
    "wu_name",
    "wu_template",
];

/// A job whose templates have not been loaded yet.
pub(super) struct JobLine {
    pub(super) job: JobRequest,
    pub(super) wu_template: Option<String>,
    pub(super) result_template: Option<String>,
}

impl JobLine {
    pub(super) fn of(job: JobRequest) -> JobLine {
        JobLine { job, wu_template: None, result_template: None }
    }
}

pub(super) fn read(mut input: impl BufRead) -> impl Iterator<Item = Result<Vec<u8>>> {
    let mut next = move |lines_read: usize| {
        let mut line = Vec::new();
        let mut limited = input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        if limited.read_until(b'\n', &mut line).context("cannot read the line")? == 0 {
            return Ok(None);
        }
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "the line is longer than {MAX_LINE_BYTES} bytes; give each task a line of its own"
        );
        ensure!(lines_read < MAX_LINES, "one run takes at most {MAX_LINES} lines; run the command again for the rest");
        Ok(Some(line))
    };
    (0..).map_while(move |lines_read| next(lines_read).transpose())
}

/// Parses one line. `common` is the job that the flags describe; the line appends to its inputs and its command line.
pub(super) fn parse(text: &[u8], index: usize, common: &JobRequest) -> Result<JobLine> {
    let text = str::from_utf8(text).ok().filter(|text| !text.contains('\0'));
    let text = text.context("the line is not UTF-8 text; convert it, for example with iconv")?;
    ensure!(
        !text.trim_ascii_end().contains('\r'),
        "the line contains a carriage return; end each line with a line feed"
    );
    let (words, open_quote) = command_line::split_with_open_quote(text.trim_start_matches('\u{feff}'));
    if let Some(quote) = open_quote {
        bail!("the quote {quote} is never closed; close it");
    }
    let mut words = words.iter().map(String::as_str);
    let mut line = JobLine::of(JobRequest { name: format!("{}_{index}", common.name), ..common.clone() });
    let job = &mut line.job;
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
            job.inputs.push(JobInput::Staged(word.into()));
            continue;
        };
        let mut value = || words.next().with_context(|| format!("{word} lacks a value; write it after the flag"));
        let flag_error = |error| anyhow!("{word}: {error}");
        match flag {
            "command_line" if job.command_line.is_empty() => job.command_line = value()?.into(),
            "command_line" => job.command_line.extend([" ", value()?]),
            "wu_name" => job.name = value()?.into(),
            "wu_template" => line.wu_template = Some(value()?.into()),
            "result_template" => line.result_template = Some(value()?.into()),
            "remote_file" => job.inputs.push(remote_file(value()?, value()?, value()?)?),
            "target_host" => job.target = Some(JobTarget::Host(HostId(id(value()?).map_err(flag_error)?))),
            "target_user" => job.target = Some(JobTarget::User(UserId(id(value()?).map_err(flag_error)?))),
            "priority" => job.priority = integer(value()?).map_err(flag_error)?,
            _ => match muster_config::closest_match(flag, FLAGS) {
                Some(near) => bail!("a line cannot have {word:?}; did you mean --{near}?"),
                None => bail!("a line cannot have {word:?}; it takes inputs and --{}", FLAGS.join(", --")),
            },
        }
    }
    Ok(line)
}
