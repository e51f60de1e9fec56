//! haggle's HTTP clients, against servers that misbehave in ways that a real master cannot be made to.

use std::sync::{Arc, Mutex};

use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Encoding, recordio};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::support::process::{Daemon, RUNTIME, Ran, Scratch, Simulated, command, haggle};
use crate::support::{assert_has, until};

/// Gives the bytes with which a master answers a call.
type Script = Arc<dyn Fn(&Call) -> Vec<u8> + Send + Sync>;
type Requests = Arc<Mutex<Vec<Request>>>;

/// A request that a [`ScriptedMaster`] has received.
#[derive(Clone)]
struct Request {
    /// The request line and the headers, in lower case.
    head: String,
    call: Call,
}

/// A master that answers each call with the bytes of a script, and keeps its connections open.
struct ScriptedMaster {
    address: String,
    requests: Requests,
}

impl ScriptedMaster {
    fn start(
        tls: Option<TlsAcceptor>,
        script: impl Fn(&Call) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Requests::default();
        let master = Self { address, requests: requests.clone() };
        let script: Script = Arc::new(script);
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let tls = tls.clone();
                let requests = requests.clone();
                let script = script.clone();
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            serve_connection(tls.accept(stream).await?, requests, script).await
                        }
                        None => serve_connection(stream, requests, script).await,
                    }
                });
            }
        });
        master
    }

    /// The requests so far whose call is of this `kind`.
    fn calls(&self, kind: Type) -> Vec<Request> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.call.r#type() == kind).cloned().collect()
    }
}

/// Answers the calls on one connection by `script`, and adds each to `requests`.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    requests: Requests,
    script: Script,
) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        let head = head.to_lowercase();
        let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: "))
        else {
            return Ok(());
        };
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).await?;
        let call: Call = Encoding::Protobuf.decode(&body).unwrap();
        let answer = script(&call);
        requests.lock().unwrap().push(Request { head, call });
        stream.write_all(&answer).await?;
        stream.flush().await?;
    }
}

/// A response with no body. `status` may be followed by more header lines.
fn empty_response(status: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").into_bytes()
}

/// A response that opens a stream of JSON events, sends `records` on it, and then falls silent.
fn event_stream(records: &[u8]) -> Vec<u8> {
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nMESOS-STREAM-ID: s1\r\nTransfer-Encoding: chunked\r\n\r\n";
    [format!("{head}{:x}\r\n", records.len()).as_bytes(), records, b"\r\n"].concat()
}

/// The script of a master that subscribes the framework and sends it `events`. It accepts every call,
/// except that those of the `failing` type get a 503.
fn subscribing_script(
    heartbeat_seconds: f64,
    events: &[Value],
    failing: Option<Type>,
) -> impl Fn(&Call) -> Vec<u8> + use<> {
    let subscribed = json!({
        "type": "SUBSCRIBED",
        "subscribed": {"framework_id": {"value": "f"}, "heartbeat_interval_seconds": heartbeat_seconds},
    });
    let mut records = Vec::new();
    for event in std::iter::once(&subscribed).chain(events) {
        records.extend(recordio::encode(event.to_string().as_bytes()));
    }
    move |call| match call.r#type() {
        Type::Subscribe => event_stream(&records),
        kind if Some(kind) == failing => empty_response("503 Service Unavailable"),
        _ => empty_response("202 Accepted"),
    }
}

#[test]
fn a_list_of_masters_leads_through_a_redirect_with_credentials() {
    let update = |uuid: Option<&str>| {
        let status = json!({"task_id": {"value": "t"}, "agent_id": {"value": "a"}, "state": "TASK_FAILED", "uuid": uuid});
        json!({"type": "UPDATE", "update": {"status": status}})
    };
    let leader = ScriptedMaster::start(
        None,
        subscribing_script(
            15.0,
            &[json!({"type": "NEWS"}), update(None), update(Some("+/8="))],
            None,
        ),
    );
    let location =
        format!("307 Temporary Redirect\r\nLocation: //{}/master/api/v1/scheduler", leader.address);
    let follower = ScriptedMaster::start(None, move |_| empty_response(&location));
    let recovering = ScriptedMaster::start(None, |_| empty_response("503 Service Unavailable"));

    let scratch = Scratch::new();
    let secret = scratch.write("secret", "\u{feff}hunter2\r\n");
    let masters = format!("{},{}", recovering.address, follower.address);
    let daemon = Daemon::start(&masters, &["--principal=ops", "--secret-file", &secret]);
    until("the update is acknowledged", || !leader.calls(Type::Acknowledge).is_empty());

    let acknowledgements = leader.calls(Type::Acknowledge);
    let Request { head, call } = &acknowledgements[0];
    assert_eq!(acknowledgements.len(), 1);
    assert_eq!(call.acknowledge.clone().unwrap().uuid, vec![0xfb, 0xff]);
    for part in [
        "post /master/api/v1/scheduler ",
        "mesos-stream-id: s1",
        "authorization: basic b3bzomh1bnrlcji=",
    ] {
        assert_has(head, part);
    }
    assert!(!leader.calls(Type::Subscribe)[0].head.contains("mesos-stream-id"));
    assert!(!daemon.log().contains("hunter2"));
}

#[test]
fn silence_renews_the_subscription_under_the_same_id() {
    let master = ScriptedMaster::start(None, subscribing_script(0.05, &[], None));
    let daemon = Daemon::spawn(Scratch::new(), &master.address, &[]);
    until("it subscribes again", || master.calls(Type::Subscribe).len() >= 2);
    let ids: Vec<_> = master
        .calls(Type::Subscribe)
        .into_iter()
        .map(|request| request.call.framework_id)
        .collect();
    assert!(ids[0].is_some() && ids[1] == Some("f".into()));
    assert_has(&daemon.log(), "timed out waiting for a heartbeat");
}

#[test]
fn a_failed_decline_renews_the_subscription_so_no_offer_stays_outstanding() {
    let offer = json!({"id": {"value": "o"}, "agent_id": {"value": "a"}, "hostname": "h"});
    let master = ScriptedMaster::start(
        None,
        subscribing_script(
            15.0,
            &[json!({"type": "OFFERS", "offers": {"offers": [offer]}})],
            Some(Type::Decline),
        ),
    );
    let daemon = Daemon::spawn(Scratch::new(), &master.address, &[]);
    until("it subscribes again", || master.calls(Type::Subscribe).len() >= 2);
    assert_has(&daemon.log(), "DECLINE was answered with 503");
}

#[test]
fn garbage_and_refusals_are_shown_and_survived() {
    let error = recordio::encode(br#"{"type":"ERROR","error":{"message":"Role is not valid"}}"#);
    for (records, words) in [
        (&b"99999999999\n"[..], "over the limit"),
        (b"2\n{]", "garbled"),
        (&error, "Role is not valid"),
    ] {
        let answer = event_stream(records);
        let master = ScriptedMaster::start(None, move |_| answer.clone());
        let daemon = Daemon::spawn(Scratch::new(), &master.address, &[]);
        until("it subscribes again", || master.calls(Type::Subscribe).len() >= 2);
        assert_has(&daemon.run(&["status"]).ok(), words);
        assert!(!daemon.is_ready());
    }
}

/// Makes a self-signed certificate for loopback. Returns a TLS server that uses it, and its PEM.
fn self_signed_tls() -> (TlsAcceptor, String) {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[expect(deprecated, reason = "it is the provider that the client uses")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into());
    (Arc::new(config.unwrap()).into(), own.cert.pem())
}

/// Serves `bytes` over TLS on loopback, whatever the request. Returns a URL for them.
fn serve_component(acceptor: TlsAcceptor, bytes: &[u8]) -> String {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/it.wasm", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", bytes.len());
    let response = [head.as_bytes(), bytes].concat();
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            _ = stream.read(&mut [0; 1024]).await;
            _ = stream.write_all(&response).await;
            _ = stream.shutdown().await;
        }
    });
    url
}

#[test]
fn a_policy_comes_from_a_url_only_over_tls_and_only_as_pinned() {
    let (acceptor, authority) = self_signed_tls();
    let bytes = std::fs::read(crate::support::rogue()).unwrap();
    let digest = haggle_sandbox::digest(&bytes);
    let url = serve_component(acceptor, &bytes);
    let scratch = Scratch::new();
    let run = |arguments: &[&str]| {
        Ran::of(command(arguments).env("SSL_CERT_FILE", scratch.write("ca.pem", &authority)))
    };
    let inspect = |source: String| run(&["policy", "inspect", &source]);
    assert_has(&inspect(format!("{url}#sha256={digest}")).ok(), "rogue");
    inspect(url.clone()).fails(2, "must be pinned");
    inspect(format!("{url}#sha256={}", "0".repeat(64)))
        .fails(2, "not the one that it is pinned to");
    inspect(format!("{}#sha256={digest}", url.replace("https", "http"))).fails(2, "must be https");
    let config =
        format!("stages.decline = 'it'\n[policies.it]\ncomponent = '{url}'\nsha256 = '{digest}'");
    run(&["check", &scratch.write("haggle.toml", config)]).ok();

    // A token in the URL shows nowhere, whether the policy loads or not.
    let named = format!("stages.decline = '{url}?token=hunter2#sha256={digest}'");
    let master = Simulated::start(&["a cpus:1"]);
    let config = scratch.write("haggle.toml", &named);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.kill();
    daemon.flags.push(format!("--config={config}"));
    daemon.relaunch(command(&[]).env("SSL_CERT_FILE", scratch.path("ca.pem")));
    daemon.submit("huge", "command = 'serve';;cpus = 64").ok();
    until("it has decided", || daemon.scratch.read("decisions").contains("it.wasm?***"));
    for broken in
        ["stages.partition = 'nonesuch'", "policies.cel.weight = 'https://a/b?token=hunter2'"]
    {
        let errors = daemon.log().matches("not applied").count();
        scratch.write("haggle.toml", format!("{named}\n{broken}"));
        until("the error shows", || daemon.log().matches("not applied").count() > errors);
        let commands =
            [&["status", "--json"][..], &["policy", "list"], &["policy", "history", "--json"]];
        let shown = commands.map(|arguments| daemon.run(arguments).ok()).concat();
        let shown = shown + &daemon.log() + &daemon.scratch.read("decisions");
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn tls_trusts_only_the_given_authority() {
    let (acceptor, own) = self_signed_tls();
    let (_, other) = self_signed_tls();
    let master = ScriptedMaster::start(Some(acceptor), subscribing_script(15.0, &[], None));
    let url = format!("https://{}", master.address);
    let scratch = Scratch::new();

    let distrusting =
        Daemon::spawn(Scratch::new(), &url, &["--ca-file", &scratch.write("other.pem", other)]);
    until("the certificate is refused", || distrusting.log().contains("invalid peer certificate"));
    assert!(master.calls(Type::Subscribe).is_empty());
    let _daemon = Daemon::start(&url, &["--ca-file", &scratch.write("own.pem", own)]);
    until("a call comes", || !master.calls(Type::Suppress).is_empty());
}

#[test]
fn a_mistyped_address_never_shows_its_password() {
    let scratch = Scratch::new();
    let state = scratch.path("state");
    for arguments in [
        &["--master=m", "--state-zk=zk:/me:hunter2@a:2181/haggle"][..],
        &["--master=m", "--state-zk=me:hunter2@a:2181/haggle"],
        &["--master=m", "--state-zk=zk://me:hunter2:a:2181/haggle"],
        &["--master=m", "--state-zk", "--", "zk://me:hunter2@a:2181/haggle"],
        &["--master=m", "zk://me:hunter2@a:2181/haggle"],
        &["--master=m", "--state-zk=zk://me:", "hunter2@a:2181/haggle"],
        &["--state-zk", "zk://me:", "hunter2@a:2181/haggle", "--master=m"],
        &["--master=http://me:hunter2,too@leader"],
    ] {
        let ran = haggle(&[&["serve", "--state-dir", &state], arguments].concat());
        assert!(ran.status == 2 && !ran.err.contains("hunter2"), "{arguments:?}: {}", ran.err);
    }
}

#[test]
fn a_zookeeper_address_that_does_not_work_gets_its_cause() {
    let scratch = Scratch::new();
    for (flag, cause) in [
        ("--master=zk:/me:pw@a:2181/mesos", "it must start with `zk://`"),
        ("--master=zk://me:pw@a:2181", "it needs a path, as in `zk://HOST:PORT/PATH`"),
        ("--master=zk://me:pwa:2181/mesos", "a login must end in `@`"),
    ] {
        haggle(&["serve", "--state-dir", &scratch.path("state"), flag]).fails(2, cause);
    }
    haggle(&["eval", "--offers=zk://me:pw@a:2181/mesos", "--spark=fine"])
        .fails(2, "write a master's URL");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = silent.local_addr().unwrap();
    let state = format!("--state-zk=zk://me:hunter2@{hosts}/haggle");
    let daemon = Daemon::spawn(scratch, "127.0.0.1:1", &[&state, "--zk-session-timeout=1s"]);
    let cause = format!("cannot connect to ZooKeeper at {hosts}");
    until("the log names the servers", || daemon.log().contains(&cause));
    assert!(!daemon.log().contains("hunter2"));
}

#[test]
fn the_principal_and_secret_come_from_wherever_spark_and_mesos_take_them() {
    let scratch = Scratch::new();
    let principal = scratch.write("principal", "ops\n");
    let secret = scratch.write("secret", "hunter2\n");
    let by_property = [
        format!("--conf=spark.mesos.principal.file={principal}"),
        format!("--conf=spark.mesos.secret.file=file://{secret}"),
    ];
    let by_flag =
        [format!("--principal=file://{principal}"), format!("--secret-file=file://{secret}")];
    let by_variable = [("SPARK_MESOS_PRINCIPAL", "ops"), ("SPARK_MESOS_SECRET", "hunter2")];
    let by_file =
        [("SPARK_MESOS_PRINCIPAL_FILE", &*principal), ("SPARK_MESOS_SECRET_FILE", &secret)];
    for (flags, variables) in
        [(&by_property[..], &[][..]), (&by_flag, &[]), (&[], &by_variable), (&[], &by_file)]
    {
        let master = ScriptedMaster::start(None, subscribing_script(15.0, &[], None));
        let in_file = format!("file://{}", scratch.write("master", &master.address));
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let _daemon = Daemon::spawn_with(command(&[]).envs(variables.to_vec()), &in_file, &flags);
        until("it subscribes", || !master.calls(Type::Subscribe).is_empty());
        assert_has(&master.calls(Type::Subscribe)[0].head, "authorization: basic b3bzomh1bnrlcji=");
    }
}

#[test]
fn a_command_skips_a_server_that_is_down_and_uses_no_proxy() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    // A socket that is bound but does not listen refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down = format!("http://{}", closed.local_addr().unwrap());

    let servers = format!("--server={down},{}", daemon.url);
    let mut status = command(&["status", &servers]);
    Ran::of(status.env("http_proxy", &down).env_remove("no_proxy").env_remove("NO_PROXY")).ok();
    haggle(&["status", "--server", &down]).fails(1, &format!("{down}: Connection refused"));
}

#[test]
fn a_name_of_dots_reaches_no_other_route() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    for name in [".", ".."] {
        for verb in ["show", "why", "kill"] {
            daemon.run(&["job", verb, name]).fails(1, "cannot be used as names");
        }
    }
}
