//! The real binary: commands, and daemons.

use std::fs;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use haggle_client::http::{Connection, Trust, Url, read_body};
use haggle_sim::Master;
use http::{HeaderMap, HeaderName};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::world::machine;
use super::{CACHE, eventually, until};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A folder that goes when the test ends.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    /// Its output, given that it succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Checks that it failed with this status and these words, and printed no result.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, words: &str) {
        assert_eq!((self.status, self.out.as_str()), (status, ""), "{}", self.err);
        super::assert_has(&self.err, words);
    }
}

pub(crate) fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_haggle"));
    command.args(arguments).env("HAGGLE_CACHE_DIR", CACHE);
    command.env_remove("HAGGLE_TOKEN").env_remove("HAGGLE_SERVER").env_remove("SPARK_HOME");
    command.env_remove("HAGGLE_CA_FILE").env_remove("HAGGLE_REGISTRY_CA_FILE");
    command.env("DOCKER_CONFIG", "/nonexistent");
    command
}

pub(crate) fn haggle(arguments: &[&str]) -> Ran {
    Ran::of(&mut command(arguments))
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// One request. The status is 0 if there is no answer.
pub(crate) fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    request_trusting(&Trust::default(), method, url, headers, body)
}

/// Like [`request`], to a server whose certificate `trust` vouches for.
pub(crate) fn request_trusting(
    trust: &Trust,
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let url = Url::parse(url, 0).unwrap();
    let header = |&(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    let exchange = async {
        let mut connection = Connection::open(&url, trust).await?;
        let headers = HeaderMap::from_iter(headers.iter().map(header));
        let response =
            connection.send(method.parse().unwrap(), &url, headers, body.to_owned().into()).await?;
        let status = response.status().as_u16();
        Ok((status, String::from_utf8_lossy(&read_body(response, usize::MAX).await?).into_owned()))
    };
    RUNTIME.block_on(exchange).unwrap_or_else(|error: haggle_client::Error| (0, error.to_string()))
}

/// Sends `bytes` as they are, and gives all that comes back until the server hangs up or falls silent.
pub(crate) fn exchange(address: &str, bytes: &[u8]) -> String {
    let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    stream.write_all(bytes).unwrap();
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

/// The bytes of a POST of JSON, after which the server is to hang up. Each of `headers` ends its line.
pub(crate) fn post(path: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nConnection: close\r\n\
         {headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// A simulated master that listens on loopback.
pub(crate) struct Simulated {
    pub(crate) address: String,
    pub(crate) master: Arc<Mutex<Master>>,
    server: tokio::task::JoinHandle<std::io::Result<()>>,
}

impl Simulated {
    pub(crate) fn start(machines: &[&str]) -> Self {
        let master = Arc::new(Mutex::new(Master::new(machines.iter().map(|it| machine(it)))));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        Self { address, server: RUNTIME.spawn(haggle_sim::serve(listener, master.clone())), master }
    }

    pub(crate) fn running(&self) -> usize {
        self.master.lock().unwrap().tasks().filter(|task| task.is_running()).count()
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// `haggle serve`, with its state, its log and its decision log in a scratch folder.
pub(crate) struct Daemon {
    pub(crate) scratch: Scratch,
    pub(crate) flags: Vec<String>,
    pub(crate) url: String,
    pub(crate) child: Child,
}

impl Daemon {
    /// Starts it, and waits until it has subscribed.
    pub(crate) fn start(master: &str, flags: &[&str]) -> Self {
        let daemon = Self::spawn(Scratch::new(), master, flags);
        daemon.wait_until_ready();
        daemon
    }

    /// Starts it, and waits only until it listens.
    pub(crate) fn spawn(scratch: Scratch, master: &str, flags: &[&str]) -> Self {
        Self::spawn_in(scratch, &mut command(&[]), master, flags)
    }

    /// Starts it with this config file, which is `haggle.toml` in `scratch`, and waits until it has subscribed.
    pub(crate) fn with_config(scratch: Scratch, master: &str, config: &str) -> Self {
        let config = scratch.write("haggle.toml", config);
        let daemon = Self::spawn(scratch, master, &["--config", &config]);
        daemon.wait_until_ready();
        daemon
    }

    /// Like [`Self::spawn`], through `program`, which is given the daemon's flags.
    pub(crate) fn spawn_with(program: &mut Command, master: &str, flags: &[&str]) -> Self {
        Self::spawn_in(Scratch::new(), program, master, flags)
    }

    fn spawn_in(scratch: Scratch, program: &mut Command, master: &str, flags: &[&str]) -> Self {
        let (state, decisions) = (scratch.path("state"), scratch.path("decisions"));
        let own = [
            "serve",
            "--master",
            master,
            "--state-dir",
            &state,
            "--decision-log",
            &decisions,
            "--listen=127.0.0.1:0",
        ];
        let flags: Vec<String> = own.iter().chain(flags).map(|&flag| flag.to_owned()).collect();
        let (child, url) = launch(program, &scratch, &flags);
        Self { scratch, flags, url, child }
    }

    /// Kills it with SIGKILL, unless it has ended, and starts it again on the same state.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.relaunch(&mut command(&[]));
    }

    /// Starts it again through `program`, which is given its flags.
    pub(crate) fn relaunch(&mut self, program: &mut Command) {
        (self.child, self.url) = launch(program, &self.scratch, &self.flags);
    }

    /// Ends it with SIGTERM, so that it finishes its files.
    pub(crate) fn stop(&mut self) {
        signal(self.child.id(), Signal::TERM);
        self.child.wait().unwrap();
    }

    pub(crate) fn kill(&mut self) {
        _ = self.child.kill();
        self.child.wait().unwrap();
    }

    pub(crate) fn is_ready(&self) -> bool {
        request("GET", &format!("{}/readyz", self.url), &[], "").0 == 200
    }

    pub(crate) fn wait_until_ready(&self) {
        until("the daemon has subscribed", || self.is_ready());
    }

    pub(crate) fn metrics(&self) -> String {
        request("GET", &format!("{}/metrics", self.url), &[], "").1
    }

    pub(crate) fn spark_rest(&self) -> String {
        eventually("the REST port is open", || address_in(&self.log(), "Spark's REST port is at "))
    }

    pub(crate) fn gateway(&self) -> String {
        eventually("the gateway is open", || address_in(&self.log(), "the gateway is at "))
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(command(arguments).env("HAGGLE_SERVER", &self.url))
    }

    /// Submits a job of this name, with the rest of its file, in which `;;` is a line break.
    pub(crate) fn submit(&self, name: &str, rest: &str) -> Ran {
        self.run(&["job", "submit", &self.job_file(name, rest)])
    }

    /// Like [`Self::submit`], with `job apply` and these flags.
    pub(crate) fn apply(&self, name: &str, rest: &str, flags: &[&str]) -> Ran {
        self.run(&[&["job", "apply", &self.job_file(name, rest)], flags].concat())
    }

    /// Writes the file of a job of this name, in whose `rest` `;;` is a line break, and gives its path.
    pub(crate) fn job_file(&self, name: &str, rest: &str) -> String {
        self.scratch.write("job.toml", format!("name = '{name}'\n{}\n", rest.replace(";;", "\n")))
    }

    pub(crate) fn job(&self, name: &str) -> Value {
        self.run(&["job", "show", name, "--json"]).json()
    }

    /// Waits for the job to be in this state, and gives its details.
    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str, state: &str) -> Value {
        eventually(&format!("{name} is {state}"), || {
            Some(self.job(name)).filter(|job| job["state"] == state)
        })
    }

    /// The first policy of a stage.
    pub(crate) fn policy(&self, stage: &str) -> Value {
        let list = self.run(&["policy", "list", "--json"]).json();
        list["policies"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["stage"] == stage)
            .cloned()
            .unwrap_or_default()
    }

    /// The most memory that it has had, in MB.
    pub(crate) fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kibibytes.parse::<u64>().unwrap() * 1024 / 1_000_000
    }

    /// The parts of the config file that are not in force, one a line.
    pub(crate) fn config_errors(&self) -> String {
        let list = self.run(&["policy", "list", "--json"]).json();
        let errors = list["config_errors"].as_array().unwrap();
        errors.iter().map(|error| format!("{}\n", error.as_str().unwrap())).collect()
    }

    pub(crate) fn hang_up(&self) {
        signal(self.child.id(), Signal::HUP);
    }

    pub(crate) fn log(&self) -> String {
        self.scratch.read("log")
    }

    pub(crate) fn decisions(&self) -> Vec<Value> {
        // The last line may be on its way.
        self.scratch.read("decisions").lines().flat_map(serde_json::from_str).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}

fn launch(program: &mut Command, scratch: &Scratch, flags: &[String]) -> (Child, String) {
    let log = File::create(scratch.path("log")).unwrap();
    let mut child = program.args(flags).stdin(Stdio::null()).stderr(log).spawn().unwrap();
    let url = eventually("the daemon listens", || {
        let url = address_in(&scratch.read("log"), "the API is at ");
        assert!(url.is_some() || child.try_wait().unwrap().is_none(), "{}", scratch.read("log"));
        url
    });
    (child, url)
}

fn address_in(log: &str, prefix: &str) -> Option<String> {
    Some(log.split_once(prefix)?.1.split_once('\n')?.0.to_owned())
}
