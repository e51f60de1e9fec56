//! The line that an error names, and the snippet that the command line prints under it.

use super::{eval, example_offers, job};
use crate::support::assert_has;
use crate::support::process::{Daemon, Scratch, Simulated, haggle, request};

/// What `eval` prints on standard error when it refuses a job with this text.
#[track_caller]
fn error_for(job: &str) -> String {
    let ran = eval(&example_offers(), job, &[]);
    assert_eq!(ran.status, 2, "{job}: {}", ran.err);
    ran.err
}

/// The lines that follow an error's message, without the snippet's empty margin.
fn snippet(error: &str) -> Vec<&str> {
    error.lines().skip(1).filter(|line| line.trim() != "|").collect()
}

#[test]
fn the_line_is_the_keys_own_though_its_words_occur_earlier() {
    let cases = [
        ("# gpus = 1\nuser = '''\ngpus = 2\n'''\ngpus = 0.5", "line 7: `gpus` must be a whole"),
        ("labels = {\n  priority = 'high',\n}\npriority = nan", "line 6: `priority` must be"),
        ("cpus = 1\n[resources]\ncpus = 2", "line 5: `cpus` belongs at the top"),
        ("[executor]\ncommand = ' '", "line 4: a job needs a `command`"),
        ("ports = [\n  80,\n  70000,\n]", "line 5: `ports` has 70000"),
        (
            "[labels]\nconstraints = 'x'\nspark-constraints = 'y'\n[policy]\nconstraints = 'a:b:c'",
            "line 7: policy `spark-constraints`",
        ),
        ("[labels]\nrack = 'a'\n[policy]\n'rack' = 'a'", "line 6: no active policy reads"),
        ("\npolicy.constraints = 'a:b:c'", "line 4: policy `spark-constraints`"),
    ];
    for (lines, words) in cases {
        assert_has(&error_for(&job(lines)), words);
    }
}

#[test]
fn a_json_job_gets_the_line_of_its_key() {
    let cases = [
        ("\"labels\": {\n\"gpus\": \"no\"\n},\n\"gpus\": 0.5", "line 5: `gpus` must be a whole"),
        ("\"cpus\": -1\n\n", "line 2: `cpus`: `-1` is not an amount"),
        ("\"cpus\": 1,\n\"cpus\": 2", "line 3: duplicate field"),
        ("\"policy\": {\n\"\\u0063onstraints\": \"a:b:c\"}", "line 3: policy `spark-constraints`"),
    ];
    for (keys, words) in cases {
        assert_has(&error_for(&format!("{{\"name\": \"j\", \"command\": \"c\",\n{keys}}}")), words);
    }
}

#[test]
fn a_manifests_unknown_key_gets_its_own_line() {
    let text = "manifest = 1\nname = 'p'\nversion = '1'\nstages = ['decline']\n\
                description = '''\nauthor: me\n'''\nauthor = 'me'";
    let error = haggle_input::manifest(text).unwrap_err();
    assert_has(&error.to_string(), "line 8: unknown key `author`");
}

#[test]
fn the_line_is_shown_under_the_message() {
    let cases = [
        ("cpus = -1 # a comment", ["3 | cpus = -1", "  |        ^^"]),
        ("gpus = 0.5", ["3 | gpus = 0.5", "  | ^^^^^^^^^^"]),
        ("cpu = 1", ["3 | cpu = 1", "  | ^^^"]),
        ("imagee = 'é'", ["3 | imagee = …", "  | ^^^^^^"]),
        ("ports = [80, 70000]", ["3 | ports = [80, 70000]", "  |              ^^^^^"]),
        (
            "[policy]\nconstraints = 'a#:b:c'",
            ["4 | constraints = 'a#:b:c'", "  | ^^^^^^^^^^^^^^^^^^^^^^"],
        ),
    ];
    for (lines, expected) in cases {
        assert_eq!(snippet(&error_for(&job(lines))), expected);
    }
    let json = error_for("{\"name\": \"j\",\n\"cpus\": -1,\n\"command\": \"c\"}");
    assert_eq!(snippet(&json), ["2 | \"cpus\": -1,", "  | ^^^^^^^^^^"]);

    let scratch = Scratch::new();
    let config = scratch.write("haggle.toml", "[[framework]]\nmax_cpu = 1");
    assert_has(&haggle(&["check", &config]).err, "2 | max_cpu = 1");
}

#[test]
fn a_snippet_never_shows_a_secret() {
    let toml_jobs = [
        "[env]\nDB = hunter2",
        "[env]\nDB = ['hunter2']",
        "[env]\n'A=B' = 'hunter2'",
        "env = { A = 'hunter2', B = 1.5 }",
        "[\"\\u0065nv\"]\nDB = ['hunter2']",
        "envs = { A = 'hunter2' }",
        "DB = 'hunter2'",
        "env = 'DB=hunter2'",
        "[executor]\ncommand = ['mysql', '-phunter2']",
        "cpus = -1 # hunter2",
        "[policy]\napi_key = 'hunter2'",
        "policy = { constraints = 'a:b:c', where = '--password=hunter2' }",
        "labels = { token = 'hunter2', b = 1.5 }",
        "uris = ['https://me:hunter2@example.invalid/a', 1]",
        "uris = ['https://example.invalid/a?key=hunter2', 1]",
        "uris = [\"https://me:hunter2\\u0040example.invalid/a\", 1]",
        "uris = [\"\"\"https://example.invalid/a?key=\\\n  hunter2\"\"\", 1]",
    ];
    let other_files = [
        r#"{"name": "j", "command": "c", "gpus": 0.5, "env": {"A": "hunter2"}}"#,
        "{\"name\": \"j\", \"command\": \"c\", \"env\": {\n\"A\": \"hunter2\"}, \"cpus\": -1}",
        r#"{"name": "j", "cpus": -1, "labels": {"a": {"secret": "hunter2"}, "a": "b"}}"#,
        r#"{"name": "j", "cpus": -1, "a": [[[[[[[[[[{"secret": "hunter2"}]]]]]]]]]]}"#,
        r#"{"credentials": [{"principal": "alice", "secret": "hunter2"}]}"#,
        r#"{"name": "j", "command": "c", "env": "DB=hunter2"}"#,
        "{\"name\": \"j\",\n\"command\": \"DB=hunter2 ./run\", \"cpus\": -1}",
        "alice hunter2",
        "alice = 'hunter2'",
    ];
    for text in toml_jobs.map(job).into_iter().chain(other_files.map(str::to_owned)) {
        let error = error_for(&text);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_long_line_or_one_with_control_characters_is_not_shown() {
    for line in [
        format!("labels = {{ a = '{}', b = 1.5 }}", "x".repeat(100_000)),
        "labels = { a = '\u{9b}31m', b = 1.5 }".to_owned(),
        "labels = { a = '\u{202e}', b = 1.5 }".to_owned(),
    ] {
        let error = error_for(&job(&line));
        assert_has(&error, "line 3: `labels.b`");
        assert_eq!(error.lines().count(), 1, "{error}");
    }
}

#[test]
fn the_api_names_the_line_and_sends_no_snippet() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    let submit = |body: &str| request("POST", &format!("{}/v1/jobs", daemon.url), &[], body);

    let (status, reply) = submit(&job("gpus = 0.5"));
    assert_eq!(status, 400);
    assert_has(&reply, "\"line 3: `gpus` must be a whole number\"");
    let (_, reply) = submit(r#"{"name": "j", "command": "c", "gpus": 0.5}"#);
    assert_has(&reply, "\"`gpus` must be a whole number\"");
}
