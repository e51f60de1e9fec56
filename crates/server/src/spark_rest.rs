//! Spark's REST submission protocol, as its Mesos dispatcher speaks it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, Request, State};
use axum::response::{IntoResponse, Response};
use haggle_daemon::{DriverState, DriverStatus, Leader, Leadership, LeadershipWatch, driver_id};
use haggle_engine::{Attempt, JobError};
use haggle_input::MAX_DOCUMENT;
use haggle_model::text;
use haggle_spark::{Dispatcher, Submission};
use haggle_util::{RequestError, clock};
use http::{Method, StatusCode};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::{read, redirect};

/// The version whose protocol this is.
const SPARK_VERSION: &str = "3.5.10";
const WHERE_TO: &str = "Please submit requests through http://[host]:[port]/v1/submissions/...";

pub struct SparkRest {
    pub leadership: LeadershipWatch,
    pub dispatcher: Dispatcher,
    /// Who may connect, besides this machine. `spark-submit` cannot send a token.
    pub allowed: Vec<IpNet>,
}

enum Action {
    Create,
    Status(String),
    Kill(String),
}

/// A status, and a body that has yet to be given the server's version.
struct Reply(StatusCode, Value);

impl SparkRest {
    pub fn router(self) -> Router {
        Router::new().fallback(handle).with_state(Arc::new(self))
    }
}

async fn handle(
    State(rest): State<Arc<SparkRest>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let peer = peer.ip().to_canonical();
    if !peer.is_loopback() && !rest.allowed.iter().any(|network| network.contains(&peer)) {
        return error(
            StatusCode::FORBIDDEN,
            format!("{peer} is not in haggle's --spark-rest-allow"),
        )
        .into_response();
    }
    if haggle_net::browser::is_from_any_page(request.headers()) {
        return error(StatusCode::FORBIDDEN, "Requests from web pages are refused.")
            .into_response();
    }
    let action = match route(request.method(), request.uri().path()) {
        Ok(action) => action,
        Err(reply) => return reply.into_response(),
    };
    let (request, body) = request.into_parts();
    let unavailable = |why: &str| error(StatusCode::SERVICE_UNAVAILABLE, why).into_response();
    let leader = match rest.leadership.settled().await {
        Leadership::Leader(leader) => leader,
        Leadership::Standby(leader) => {
            return leader
                .spark_rest
                .map_or(unavailable(super::NO_WAY_TO_LEADER), |it| redirect(&it, &request.uri));
        }
        Leadership::Waiting(why) => return unavailable(&why),
    };
    let reply = match action {
        Action::Create => create(&leader, &rest.dispatcher, read(body, MAX_DOCUMENT).await).await,
        Action::Status(id) => {
            leader.scheduler.driver(id.clone()).await.map(|found| status(&id, found))
        }
        Action::Kill(id) => {
            leader.scheduler.kill_driver(id.clone()).await.map(|was| killed(&id, was))
        }
    };
    match reply {
        Ok(body) => Reply(StatusCode::OK, body).into_response(),
        Err(RequestError::Unusable(why)) => {
            error(StatusCode::BAD_REQUEST, format!("Malformed request: {why}")).into_response()
        }
        Err(RequestError::TooLarge(why)) => {
            error(StatusCode::PAYLOAD_TOO_LARGE, why).into_response()
        }
        Err(error) => unavailable(&error.to_string()),
    }
}

fn route(method: &Method, path: &str) -> Result<Action, Reply> {
    let lost = |message: &str| error(StatusCode::BAD_REQUEST, format!("{message} {WHERE_TO}"));
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let (expected, action) = match *parts.as_slice() {
        ["v1", "submissions", "create", ..] => (Method::POST, Action::Create),
        ["v1", "submissions", "status", id, ..] => (Method::GET, Action::Status(id.to_owned())),
        ["v1", "submissions", "kill", id, ..] => (Method::POST, Action::Kill(id.to_owned())),
        ["v1", "submissions", action @ ("status" | "kill")] => {
            return Err(error(
                StatusCode::BAD_REQUEST,
                format!("Submission ID is missing in {action} request."),
            ));
        }
        ["v1", "submissions", ..] => {
            return Err(lost(
                "Missing an action: please specify one of /create, /kill, or /status.",
            ));
        }
        ["v1", ..] => return Err(lost("Missing the /submissions prefix.")),
        [] => return Err(lost("Missing protocol version.")),
        [version, ..] => {
            let message = format!("Unknown protocol version '{version}'. {WHERE_TO}");
            let body = json!({"action": "ErrorResponse", "message": message, "highestProtocolVersion": "v1"});
            return Err(Reply(StatusCode::from_u16(468).unwrap_or(StatusCode::BAD_REQUEST), body));
        }
    };
    match *method == expected {
        true => Ok(action),
        false => {
            Err(error(StatusCode::METHOD_NOT_ALLOWED, format!("This route takes {expected}.")))
        }
    }
}

async fn create(
    leader: &Leader,
    dispatcher: &Dispatcher,
    body: Result<Bytes, RequestError>,
) -> Result<Value, RequestError> {
    let submission = Submission::parse(&body?).map_err(RequestError::unusable)?;
    let job =
        dispatcher.job(driver_id(clock::now(), 0)?, &submission).map_err(RequestError::unusable)?;
    let admitted = leader.policies.admit(job).await??;
    let unknown_fields = Some(submission.unknown_fields).filter(|fields| !fields.is_empty());
    Ok(match leader.scheduler.submit_driver(admitted).await? {
        Ok(id) => {
            json!({"action": "CreateSubmissionResponse", "success": true, "submissionId": id, "unknownFields": unknown_fields})
        }
        Err(JobError::TooManyOfKind(_)) => {
            json!({"action": "CreateSubmissionResponse", "success": false, "message": "Already reached maximum submission size"})
        }
        Err(other) => {
            json!({"action": "CreateSubmissionResponse", "success": false, "message": other.to_string()})
        }
    })
}

fn status(id: &str, driver: Option<DriverStatus>) -> Value {
    let state = match driver.as_ref().map(|driver| driver.state) {
        None => "NOT_FOUND",
        Some(DriverState::Queued) => "QUEUED",
        Some(DriverState::Running) => "RUNNING",
        Some(DriverState::Retrying) => "RETRYING",
        Some(DriverState::Finished) => "FINISHED",
    };
    let last_attempt = driver.as_ref().and_then(|driver| driver.last_attempt.as_ref());
    json!({
        "action": "SubmissionStatusResponse",
        "submissionId": id,
        "success": driver.is_some(),
        "driverState": state,
        "message": last_attempt.and_then(as_protobuf_text),
    })
}

/// The answer to a kill of a driver that was in this `state`.
fn killed(id: &str, state: Option<DriverState>) -> Value {
    let (success, message) = match state {
        None => (false, "Cannot find driver"),
        Some(DriverState::Finished) => (false, "Driver already terminated"),
        Some(DriverState::Running) => (true, "Killing running driver"),
        Some(DriverState::Retrying) => (true, "Removed driver while it's being retried"),
        Some(DriverState::Queued) => (true, "Removed driver while it's still pending"),
    };
    json!({"action": "KillSubmissionResponse", "submissionId": id, "success": success, "message": message})
}

/// Scripts look in this for `TASK_FINISHED`, since the driver's state is the same after a failure.
fn as_protobuf_text(attempt: &Attempt) -> Option<String> {
    let message = attempt
        .message
        .as_ref()
        .map(|message| format!("message: {}\n", json!(message)))
        .unwrap_or_default();
    let (task, state, agent) =
        (json!(attempt.task_id.value), attempt.reported.as_ref()?, json!(attempt.agent.id.value));
    Some(format!(
        "task_id {{\n  value: {task}\n}}\nstate: {state}\n{message}slave_id {{\n  value: {agent}\n}}\n"
    ))
}

fn error(status: StatusCode, message: impl AsRef<str>) -> Reply {
    Reply(
        status,
        json!({"action": "ErrorResponse", "message": text::one_line(message.as_ref(), 1000)}),
    )
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let Self(status, body) = self;
        let version = Value::from(SPARK_VERSION);
        let fields = body.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut fields: BTreeMap<&str, &Value> =
            fields.map(|(key, it)| (key.as_str(), it)).collect();
        fields.insert("serverSparkVersion", &version);
        (status, [("content-type", "application/json;charset=utf-8")], in_sparks_layout(&fields))
            .into_response()
    }
}

/// JSON as Spark writes it, with one `"key" : value` a line. Scripts read that with `grep` and `cut`.
fn in_sparks_layout(fields: &BTreeMap<&str, &Value>) -> String {
    let line = |(key, value): (&&str, &&Value)| match value {
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(Value::to_string).collect();
            format!("  \"{key}\" : [ {} ]", items.join(", "))
        }
        _ => format!("  \"{key}\" : {value}"),
    };
    let lines: Vec<String> = fields.iter().map(line).collect();
    format!("{{\n{}\n}}", lines.join(",\n"))
}
