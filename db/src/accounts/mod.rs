//! Volunteers: their accounts, teams and hosts.

pub(crate) mod erasure;
pub(crate) mod hosts;
pub(crate) mod records;
pub(crate) mod separation;
mod steadiness;
pub(crate) mod teams;
pub(crate) mod tokens;
pub(crate) mod users;
