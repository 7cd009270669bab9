//! Runs the scheduler on data from the database, for the server's rounds and for `muster explain`.

mod alternatives;
mod decide;
mod device_kinds;
mod pages;
mod steady_hosts;

pub use alternatives::simulate_idle_requests;
pub use decide::{decide, load_priority_state};
pub use device_kinds::{DEVICE_KINDS, device_kinds};
