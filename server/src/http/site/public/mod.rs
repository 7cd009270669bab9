//! The pages that anyone may see.

pub(super) mod apps;
pub(super) mod front;
pub(super) mod leaders;
pub(super) mod news;
pub(super) mod profile;
pub(super) mod status;
pub(super) mod teams;
