//! The running server: its network connections, HTTP routes, rounds and background workers.
//!
//! Internal to muster: nothing here is a stable interface.

mod http;
mod logged_error;
mod net;
mod rounds;
mod serve;
pub mod workers;

pub use http::site_routes;
pub use serve::{listen, serve};
