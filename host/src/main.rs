//! The `haggle` command.

/// A round makes many small allocations, which this serves in half the time of the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    haggle::main()
}
