//! The catalog from which a round chooses: apps, host speeds, paused versions and the open queues.

mod catalog;
mod open;
mod pauses;
mod queue;
mod speeds;

pub use catalog::{Catalog, RecentActivity};
pub use open::{BatchPriorityInputs, Queues};
pub use pauses::Pauses;
pub use queue::{Queue, QueueRef};
pub use speeds::HostSpeeds;
