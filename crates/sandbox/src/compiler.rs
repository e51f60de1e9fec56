//! Compiling in a child process. Nothing in wasmtime bounds the time or the memory that a component
//! made for the purpose takes to compile, but the kernel can.

use std::io::{
    Read, Write, {self},
};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use haggle_model::policy::{Fault, Limits};
use haggle_model::text;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

/// The first argument of a program that is to act as the compiler.
pub const COMPILE: &str = "--compile-for-parent";
/// The child's status when the component is invalid. Anything else is taken for a limit.
const INVALID: u8 = 3;
/// How many times its CPU time the child may take by the clock. It gives way to all other work.
const WALL_TIME_FACTOR: u64 = 10;

/// The child's side, given the arguments after [`COMPILE`]: a component on standard input, and its
/// machine code on standard output.
pub fn compile_for_parent(mut arguments: impl Iterator<Item = String>) -> ExitCode {
    let mut number = || arguments.next().and_then(|it| it.parse::<u64>().ok()).unwrap_or_default();
    let (mebibytes, seconds) = (number(), number());
    let work = || -> wasmtime::Result<()> {
        // The parent may have been killed.
        thread::Builder::new().spawn(move || {
            thread::sleep(Duration::from_secs(seconds * WALL_TIME_FACTOR + 1));
            std::process::abort()
        })?;
        let limit = |resource, limit| {
            setrlimit(resource, Rlimit { current: Some(limit), ..getrlimit(resource) })
        };
        // A hard limit that is lower cannot be passed, and will do.
        _ = limit(Resource::Cpu, seconds);
        _ = limit(Resource::Data, mebibytes << 20);
        _ = limit(Resource::Core, 0);
        _ = rustix::process::nice(10);
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        Ok(io::stdout().write_all(&crate::engine()?.precompile_component(&bytes)?)?)
    };
    work().map_or_else(
        |error| {
            _ = write!(io::stderr(), "{error:#}");
            ExitCode::from(INVALID)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Has `program` compile `bytes`, within `limits`.
pub(crate) fn compile(program: &Path, bytes: &[u8], limits: Limits) -> Result<Vec<u8>, Fault> {
    let Limits { compile_mib, compile_seconds, .. } = limits;
    let mut child = Command::new(program)
        .args([COMPILE, &compile_mib.to_string(), &compile_seconds.to_string()])
        .env_clear()
        // Or the allocator reserves a gibibyte at the start, which counts against the limit.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .env(
            "RAYON_NUM_THREADS",
            thread::available_parallelism().map_or(1, |it| it.get().min(4)).to_string(),
        )
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| Fault(format!("the compiler cannot be started: {error}")))?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (done, finished) = mpsc::channel();
    let (code, complaint) = thread::scope(|scope| {
        scope.spawn(move || {
            _ = stdin.map(|mut stdin| stdin.write_all(bytes));
            _ = done.send(drain(stdout, u64::MAX));
        });
        let complaint = scope.spawn(|| drain(stderr, 4096));
        let code = finished
            .recv_timeout(Duration::from_secs(u64::from(compile_seconds) * WALL_TIME_FACTOR));
        if code.is_err() {
            _ = child.kill();
        }
        (code, complaint.join().unwrap_or_default())
    });
    let status = child.wait().map_err(|error| Fault(format!("the compiler was lost: {error}")))?;
    let complaint = text::one_line(&String::from_utf8_lossy(&complaint), 300);
    Err(Fault(match code {
        Ok(code) if status.success() => return Ok(code),
        _ if code.is_err() || status.signal() == Some(Signal::XCPU.as_raw()) => {
            format!("it takes over {compile_seconds} s to compile; see `limits.compile_seconds`")
        }
        _ if status.code() == Some(INVALID.into()) && !complaint.contains("out of memory") => {
            format!("it does not compile: {complaint}")
        }
        _ => format!(
            "the compiler died on it, most likely for want of over {compile_mib} MiB; see `limits.compile_mib`"
        ),
    }))
}

/// Reads `pipe` to its end, and keeps the first `limit` bytes.
fn drain(pipe: Option<impl Read>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        _ = pipe.by_ref().take(limit).read_to_end(&mut bytes);
        _ = io::copy(&mut pipe, &mut io::sink());
    }
    bytes
}
