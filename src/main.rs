//! The `sweeplake` command.

#![forbid(unsafe_code)]

mod cli;

fn main() -> std::process::ExitCode {
    // glibc gives freed batches back to the kernel, and then pays a fault for each page of the next. Once it has seen
    // a block this large freed, it keeps up to twice as much (M_MMAP_THRESHOLD in mallopt(3)).
    drop(std::hint::black_box(Vec::<u8>::with_capacity(31 << 20)));
    cli::main()
}
