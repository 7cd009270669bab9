//! Finds the job for which the database refuses a transaction, so that those beside it need not fail too.

use anyhow::Result;
use muster_db::Error;
use muster_protocol::JobId;

/// Gives all the jobs at once, and after a refusal each half of them.
pub(super) struct Halves<'a> {
    untried: Vec<&'a [JobId]>,
    first_fault: Option<anyhow::Error>,
}

impl<'a> Halves<'a> {
    pub(super) fn of(ids: &'a [JobId]) -> Halves<'a> {
        Halves { untried: vec![ids], first_fault: None }
    }

    pub(super) fn next_part(&mut self) -> Option<&'a [JobId]> {
        self.untried.pop()
    }

    /// Gives back a failure that cannot be any one job's.
    pub(super) fn failed(&mut self, part: &'a [JobId], why: anyhow::Error) -> Result<()> {
        let may_be_a_jobs = matches!(why.downcast_ref(), Some(Error::Statement(_) | Error::Unreadable { .. }));
        match part {
            [id] if may_be_a_jobs => _ = self.first_fault.get_or_insert(why.context(format!("at workunit {id}"))),
            [_, _, ..] if may_be_a_jobs => {
                let (earlier, later) = part.split_at(part.len() / 2);
                self.untried.extend([later, earlier]);
            }
            _ => return Err(why),
        }
        Ok(())
    }

    /// The failure of the first job that failed alone.
    pub(super) fn fault(self) -> Option<anyhow::Error> {
        self.first_fault
    }
}
