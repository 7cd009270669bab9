//! The `muster` binary. Its code is in the library, because cargo compiles a library at the same time as the crates
//! below it, but a binary only after them.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A larger block, such as the one for hashing a password, goes back to the system as soon as it is freed.
const MAX_POOLED_KIB: std::ffi::c_long = 4096;

fn main() -> std::io::Result<std::process::ExitCode> {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_max_object_size, MAX_POOLED_KIB);
    muster_cli::main()
}
