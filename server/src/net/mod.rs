//! The network side of the server: connections, TLS, client addresses, and limits on rates and memory.

pub(crate) mod body_budget;
pub(crate) mod connections;
pub(crate) mod origin;
pub(crate) mod rate_limits;
pub(crate) mod tls;
