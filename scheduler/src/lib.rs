//! What to send a host, and why not.
//!
//! Pure: state, the time and a random source go in, and no clock, database or file is touched.
//! Internal to muster: nothing here is a stable interface.

mod budget;
mod catalog;
mod dispatch;
mod held;
mod identity;
mod refusal;
mod reports;
mod stock;
mod visit;

pub use catalog::{App, Catalog, Queue, Version};
pub use held::Held;
pub use identity::{Caller, Host, Marks, Recognition, User};
pub use refusal::Refusal;
pub use stock::{Cursor, Entry, Owner, Page, Stock};
pub use visit::{Served, Setting, Visit};

#[cfg(test)]
mod tests;
