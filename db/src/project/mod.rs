//! What exists once in a project: its apps, addresses, daemons and news.

pub(crate) mod apps;
pub(crate) mod catalog;
pub(crate) mod daemons;
pub(crate) mod damaged_downloads;
pub(crate) mod master_urls;
pub(crate) mod news;
mod openings;
pub(crate) mod record;
pub(crate) mod removal;
