//! Runs the scheduler on data from the database, for the server's rounds and for `muster explain`.

mod alternatives;
mod decide;
mod device_kinds;

pub use alternatives::as_if_asking;
pub use decide::{decide, standing};
pub use device_kinds::{DEVICE_KINDS, device_kinds};
