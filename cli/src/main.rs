//! The `muster` binary. Its code is in the library, because cargo compiles a library at the same time as the crates
//! below it, but a binary only after them.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<std::process::ExitCode> {
    muster_cli::main()
}
