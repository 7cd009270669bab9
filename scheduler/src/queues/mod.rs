//! The catalog from which a round chooses: apps, host speeds, paused versions and the open queues.

mod catalog;
mod open;
mod openings;
mod pauses;
mod queue;
mod server_load;
mod speeds;

pub use catalog::{Catalog, RecentActivity};
pub use open::{BatchPriorityInputs, Queues};
pub use openings::{IdleHost, InstanceCounts, Opening};
pub use pauses::Pauses;
pub use queue::{Queue, QueueKey, QueueRef};
pub use server_load::ServerLoad;
pub use speeds::HostSpeeds;
