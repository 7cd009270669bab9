//! The network side of the server: connections, TLS, client addresses, and limits on rates and memory.

pub(crate) mod allowance;
pub(crate) mod connections;
pub(crate) mod limits;
pub(crate) mod origin;
pub(crate) mod tls;
