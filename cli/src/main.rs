//! The `muster` binary. Its code is in the library, because cargo compiles a library at the same time as the crates
//! below it, but a binary only after them.

use mimalloc::sys;
use std::ffi::c_long;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Requests are allocated on one thread and freed on another. By default each thread would keep what it once had, and a
/// busy server would take half as much memory again.
const ALLOCATOR_OPTIONS: [(sys::mi_option_t, c_long); 5] = [
    // A page that has been full belongs to no thread, so any thread can reuse it.
    (sys::mi_option_page_full_retain, 0),
    (sys::mi_option_page_reclaim_on_free, -1),
    // A thread looks for empty pages after this many slow allocations.
    (sys::mi_option_generic_collect, 200),
    // Empty pages go back to the system after this many milliseconds.
    (sys::mi_option_purge_delay, 10),
    // A block of more KiB, such as the one for hashing a password, goes back at once.
    (sys::mi_option_arena_max_object_size, 4096),
];

fn main() -> std::io::Result<std::process::ExitCode> {
    ALLOCATOR_OPTIONS.into_iter().for_each(|(option, value)| mimalloc::option_set(option, value));
    muster_cli::main()
}
