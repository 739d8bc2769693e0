//! The `sweeplake` command.

#![forbid(unsafe_code)]

mod cli;

/// Batches are allocated and freed on different threads, which the system allocator answers with page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
