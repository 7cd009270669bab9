//! Why a script or a worker could not finish with something, in words for the admin.

use muster_protocol::xml::shorten;
use std::fmt;

const LONGEST_DETAIL: usize = 500;

#[derive(Clone, Debug)]
pub(crate) struct Setback {
    pub(crate) cause: String,
    pub(crate) detail: String,
    /// Something about this very subject may be at fault, so trying for ever is no use.
    pub(crate) counts: bool,
}

impl Setback {
    /// For what passes, or is put right for all subjects at once.
    pub(crate) fn passing(cause: impl ToString, detail: impl ToString) -> Setback {
        let detail = shorten(detail.to_string().trim(), LONGEST_DETAIL).replace(char::is_control, " ");
        Setback { cause: cause.to_string(), detail, counts: false }
    }

    pub(crate) fn failure(cause: impl ToString, detail: impl ToString) -> Setback {
        Setback { counts: true, ..Setback::passing(cause, detail) }
    }

    pub(crate) fn never_setting_aside(self) -> Setback {
        Setback { counts: false, ..self }
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.detail.is_empty() { f.write_str(&self.cause) } else { write!(f, "{} ({})", self.cause, self.detail) }
    }
}
