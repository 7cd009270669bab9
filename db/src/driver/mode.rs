//! Names the kinds of session, each of which has its own connections or its own kind of transaction.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SessionMode {
    /// A write transaction.
    Write,
    /// Frequent, short reads, which never wait for a connection behind long ones.
    Poll,
    /// Reads that all see the same commit.
    Snapshot,
    /// Reads that each see the latest commit.
    Read,
}
