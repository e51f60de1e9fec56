//! What becomes of a Spark submission.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::process::{Ran, Scratch, haggle};

pub(crate) fn submission(name: &str, properties: Value) -> Value {
    let mut properties = properties;
    properties["spark.app.name"] = name.into();
    json!({"action": "CreateSubmissionRequest", "clientSparkVersion": "3.5.10", "appResource": "/apps/app.jar",
        "mainClass": "App", "appArgs": [], "environmentVariables": {}, "sparkProperties": properties})
}

/// Runs `eval` on one offer in zone b, and gives the tasks as well.
fn dispatch(submissions: &[Value], flags: &[&str]) -> (Ran, Vec<Value>) {
    let scalar = |name, value| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
    let offer = json!({"id": {"value": "o"}, "agent_id": {"value": "a"}, "framework_id": {"value": "f"}, "hostname": "h",
        "resources": [scalar("cpus", 8), scalar("mem", 9999)], "attributes": [{"name": "zone", "type": "TEXT", "text": {"value": "b"}}]});
    let scratch = Scratch::new();
    let offers = scratch.write("offers", offer.to_string());
    let file = scratch
        .write("submissions", submissions.iter().map(|it| format!("{it}\n")).collect::<String>());
    let ran = haggle(
        &[
            &[
                "eval",
                "--offers",
                &offers,
                "--spark=cluster",
                "--submissions",
                &file,
                "--format=mesos",
            ],
            flags,
        ]
        .concat(),
    );
    let call: Value = serde_json::from_str(ran.out.lines().next().unwrap()).unwrap();
    (
        ran,
        call["accept"]["operations"][0]["launch"]["task_infos"]
            .as_array()
            .cloned()
            .unwrap_or_default(),
    )
}

/// Runs a task's line in a sandbox where `program` is a `spark-submit` that prints its library path
/// and its arguments.
fn words(scratch: &Scratch, program: &str, task: &Value) -> Vec<String> {
    std::fs::create_dir_all(std::path::Path::new(&scratch.path(program)).parent().unwrap())
        .unwrap();
    let path = scratch
        .write(&format!("{program}.txt"), "#!/bin/sh\nprintf '%s\\0' \"$LD_LIBRARY_PATH\" \"$@\"");
    // A copy made by another process cannot be held open by one of this process's forks.
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    Ran::of(Command::new("cp").args([path, scratch.path(program)])).ok();
    let mut shell = Command::new("sh");
    shell.args(["-c", task["command"]["value"].as_str().unwrap()]).current_dir(scratch.path("."));
    let out = Ran::of(shell.env("MESOS_SANDBOX", "/sand box").env_remove("LD_LIBRARY_PATH")).ok();
    out.split_terminator('\0').map(str::to_owned).collect()
}

#[track_caller]
fn assert_follows(words: &[String], flag: &str, value: &str) {
    assert!(words.windows(2).any(|pair| pair == [flag, value]), "no `{flag} {value}` in {words:?}");
}

#[test]
fn of_three_constrained_drivers_one_waits_one_launches_and_one_is_refused() {
    let drivers = ["zone:a", "zone:b", "zone:a:b"]
        .map(|it| submission(it, json!({"spark.mesos.driver.constraints": it})));
    let (ran, tasks) = dispatch(&drivers, &[]);
    assert_eq!((ran.status, tasks.len(), &tasks[0]["name"]), (1, 1, &json!("Driver for zone:b")));
    assert_has(&ran.err, "line 3: policy `spark-constraints`");
    assert!(!ran.err.contains("line 1"));
}

#[test]
fn every_word_reaches_spark_submit_byte_for_byte() {
    let arguments = [
        "",
        "\"a\" \"b\"",
        "tab\there",
        "two\nlines",
        "~",
        "{a,b}",
        "$(touch x)`id`",
        "it's",
        "*",
        "é\\",
        "--conf",
    ];
    let (scratch, name) = (Scratch::new(), " it's $HOME; ");
    let mut driver = submission(
        name,
        json!({
            "spark.mesos.executor.home": scratch.path("my spark"),
            "spark.jars": "file:/apps/my%20app.jar,file:///lib/a.jar,local:/opt/b.jar",
            "spark.driver.extraJavaOptions": " -Da='1 2' ",
            "spark.driver.cores": "0.5",
            "spark.driver.memory": "2048",
            "spark.master": "mesos://dispatcher",
        }),
    );
    (driver["appArgs"], driver["appResource"]) =
        (json!(arguments), json!("file:/apps/my%20app.jar"));
    let defaults = ["spark.a=default", "spark.driver.memory=9g"]
        .map(|it| format!("--conf=spark.mesos.dispatcher.driverDefault.{it}"));
    let task = &dispatch(&[driver], &[&defaults[0], &defaults[1]]).1[0];

    let words = words(&scratch, "my spark/bin/spark-submit", task);
    assert_eq!(
        words[words.len() - arguments.len() - 1..],
        [&["./my app.jar"][..], &arguments].concat()
    );
    let pairs = [
        ("--name", name),
        ("--master", "mesos://master.invalid:5050"),
        ("--jars", "./a.jar,local:/opt/b.jar"),
        ("--conf", "spark.driver.extraJavaOptions= -Da='1 2' "),
        ("--conf", "spark.a=default"),
        ("--driver-cores", "1"),
        ("--conf", "spark.driver.cores=1"),
        ("--driver-memory", "2048M"),
        ("--conf", "spark.driver.memory=2048m"),
    ];
    pairs.into_iter().for_each(|(flag, value)| assert_follows(&words, flag, value));
    assert!(!words.concat().contains("dispatcher"));
    assert_eq!(
        [&task["resources"][0]["scalar"]["value"], &task["resources"][1]["scalar"]["value"]],
        [0.5, 2432.0]
    );
    assert_eq!(
        task["command"]["uris"],
        json!([{"value": "/apps/my app.jar", "cache": false}, {"value": "/lib/a.jar", "cache": false}])
    );
}

#[test]
fn an_archive_and_an_image_are_run_as_the_dispatcher_runs_them() {
    let archive = json!({"spark.executor.uri": "http://d/spark-3.5.10-bin.tgz", "spark.executor.extraLibraryPath": "/e lib",
        "spark.driver.extraLibraryPath": "/d", "spark.submit.pyFiles": "file:/p/lib.zip"});
    let image = json!({"spark.mesos.executor.docker.image": "spark:3.5", "spark.mesos.executor.docker.volumes": "/h:/c:ro,/tmp",
        "spark.mesos.executor.docker.portmaps": "8080:80,53:53:udp", "spark.mesos.driver.labels": "team:da\\,ta,a\\:b:c"});
    let (scratch, tasks) =
        (Scratch::new(), dispatch(&[submission("a", archive), submission("i", image)], &[]).1);

    scratch.write("spark-3.5.10-bin.tgz", "");
    let unpacked = words(&scratch, "spark-3.5.10-bin/bin/spark-submit", &tasks[0]);
    assert_eq!([&unpacked[0], unpacked.last().unwrap()], ["/e lib:/d", "../app.jar"]);
    assert_follows(&unpacked, "--py-files", "../lib.zip");

    assert_eq!(words(&scratch, "bin/spark-submit", &tasks[1]).last().unwrap(), "/sand box/app.jar");
    let container = &tasks[1]["container"];
    assert_eq!(
        container["docker"]["port_mappings"][1],
        json!({"host_port": 53, "container_port": 53, "protocol": "udp"})
    );
    assert_eq!(
        container["volumes"],
        json!([{"host_path": "/h", "container_path": "/c", "mode": "RO"}, {"container_path": "/tmp", "mode": "RW"}])
    );
    assert_eq!(
        tasks[1]["labels"]["labels"],
        json!([{"key": "team", "value": "da,ta"}, {"key": "a:b", "value": "c"}])
    );
}

#[test]
fn secrets_go_to_mesos_and_not_onto_the_command_line() {
    let mut driver = submission(
        "s",
        json!({"spark.mesos.driver.secret.values": "hunter2", "spark.mesos.driverEnv.A": "conf",
        "spark.mesos.driver.secret.envkeys": "PASSWORD", "spark.mesos.driver.secret.filenames": "password"}),
    );
    driver["environmentVariables"] = json!({"A": "request", "SPARK_SUBMIT_OPTS": "-Dx"});
    let mismatched = submission(
        "m",
        json!({"spark.mesos.driver.secret.values": "hunter2,b", "spark.mesos.driver.secret.envkeys": "A"}),
    );
    let (ran, tasks) = dispatch(&[driver, mismatched], &[]);
    assert_has(&ran.err, "has 1 entries for 2 secrets");
    assert!(!ran.out.contains("hunter2") && !ran.err.contains("hunter2"));

    let secret = json!({"type": "VALUE", "value": {"data": "aHVudGVyMg=="}});
    let variables = tasks[0]["command"]["environment"]["variables"].as_array().unwrap();
    let named =
        |name: &str| Vec::from_iter(variables.iter().filter(|it| it["name"] == name).cloned());
    assert_eq!(
        named("PASSWORD"),
        [json!({"name": "PASSWORD", "type": "SECRET", "secret": secret})]
    );
    assert_eq!(named("A"), [json!({"name": "A", "value": "request"})]);
    assert_eq!(
        named("SPARK_SUBMIT_OPTS")[0]["value"],
        "-Dx -Dspark.mesos.driver.frameworkId=f-driver-0001"
    );
    assert_eq!(tasks[0]["container"]["volumes"][0]["source"]["secret"], secret);
}
