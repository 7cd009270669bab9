//! muster's own options in `config.xml` that limit a server's load and storage.

use crate::options::OptionReader;
use muster_protocol::units::parse_size;

const MAX_INLINE_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapacityConfig {
    pub max_connections: u32,
    /// How many scheduler requests may wait for a round, the transaction that serves many of them at once.
    pub max_waiting_requests: u32,
    /// An output of up to this many bytes is kept in the database.
    pub max_inline_output: u64,
    /// The bytes to keep free on the disks of the database and the file store. `None` derives it from each disk's size.
    pub disk_reserve: Option<u64>,
    /// The bytes that a submitter may store, or `u64::MAX` for no limit. `None` derives it from the file store's size.
    pub max_submitter_storage: Option<u64>,
}

impl CapacityConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> CapacityConfig {
        let inline_size = |text: &str| {
            if text == "0" { Some(0) } else { parse_size(text).ok().filter(|&it| it <= MAX_INLINE_OUTPUT_BYTES) }
        };
        let quota = |text: &str| if text == "none" { Some(u64::MAX) } else { parse_size(text).ok() };
        CapacityConfig {
            max_connections: options.count("max_connections", 1..=1_000_000).unwrap_or(4096),
            max_waiting_requests: options.count("max_waiting_requests", 1..=1_000_000).unwrap_or(1024),
            max_inline_output: options
                .parsed("max_inline_output", "write 0, or a size of up to 64K", inline_size)
                .unwrap_or(2048),
            disk_reserve: options.parsed("disk_reserve", "write a size, such as 5G", |text| parse_size(text).ok()),
            max_submitter_storage: options.parsed("max_submitter_storage", "write a size such as 500G, or none", quota),
        }
    }
}
