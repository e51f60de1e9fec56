//! The `haggle` command.

fn main() -> std::process::ExitCode {
    haggle::main()
}
