//! Bisects a failed transaction to find the job at fault, so that the other jobs need not fail too.

use anyhow::Result;
use muster_db::Error;
use muster_protocol::JobId;

/// A bisection over jobs. It first yields all the jobs, and then both halves of any part that failed.
pub(crate) struct Bisect<'a> {
    untried: Vec<&'a [JobId]>,
    first_error: Option<anyhow::Error>,
}

impl<'a> Bisect<'a> {
    pub(crate) fn new(ids: &'a [JobId]) -> Bisect<'a> {
        Bisect { untried: vec![ids], first_error: None }
    }

    pub(crate) fn next_part(&mut self) -> Option<&'a [JobId]> {
        self.untried.pop()
    }

    /// Records that `part` failed. Returns the error if it is of a kind that a single job cannot cause.
    pub(crate) fn record_failure(&mut self, part: &'a [JobId], error: anyhow::Error) -> Result<()> {
        let may_be_job_error = matches!(error.downcast_ref(), Some(Error::Statement(_) | Error::Unreadable { .. }));
        match part {
            [id] if may_be_job_error => _ = self.first_error.get_or_insert(error.context(format!("at workunit {id}"))),
            [_, _, ..] if may_be_job_error => {
                let (earlier, later) = part.split_at(part.len() / 2);
                self.untried.extend([later, earlier]);
            }
            _ => return Err(error),
        }
        Ok(())
    }

    /// Returns the error of the first job that failed alone.
    pub(crate) fn into_error(self) -> Option<anyhow::Error> {
        self.first_error
    }
}
