//! The `haggle` command.

/// A round makes many small allocations, which mimalloc serves in half the system allocator's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    haggle::main()
}
