//! Recognizes the format of a JSON object or a TOML table by its keys.

use haggle_mesos::proto::scheduler::{call, event};
use haggle_model::text;

use super::Format;
use crate::json::Object;

/// The types of the operator API's events that the scheduler API does not also have.
const OPERATOR_EVENTS: [&str; 7] = [
    "TASK_ADDED",
    "TASK_UPDATED",
    "AGENT_ADDED",
    "AGENT_REMOVED",
    "FRAMEWORK_ADDED",
    "FRAMEWORK_UPDATED",
    "FRAMEWORK_REMOVED",
];

/// Endpoints that do not list agents' resources: a key that marks each one's answer, and its name.
const OTHER_ENDPOINTS: [(&str, &str); 9] = [
    ("slaves", "a master's registry"),
    ("frameworks", "a master's /frameworks"),
    ("tasks", "a list of tasks"),
    ("roles", "a master's /roles"),
    ("flags", "a master's or an agent's /flags"),
    ("windows", "a maintenance schedule"),
    ("draining_machines", "a master's /maintenance/status"),
    ("master/elected", "a master's /metrics/snapshot"),
    ("slave/registered", "an agent's /metrics/snapshot"),
];

impl Format {
    /// The format of `object`, if its keys identify one.
    pub(crate) fn of_object(object: &Object<'_>) -> Option<Self> {
        if object.has_object("id") && object.has_any(&["agent_id", "slave_id"]) {
            return Some(Self::Offer);
        }
        of_other_scheduler(object)
            .or_else(|| of_haggle(object))
            .or_else(|| of_agents(object))
            .or_else(|| of_api_message(object))
            .or_else(|| of_other_endpoint(object))
    }
}

/// Recognizes the job definitions of other schedulers, such as Marathon and Chronos.
fn of_other_scheduler(object: &Object<'_>) -> Option<Format> {
    // Chronos' schedules are ISO 8601 repeating intervals, which start with `R`.
    let has_interval = object.string("schedule").is_some_and(|schedule| schedule.starts_with('R'));
    if object.has("command") && (has_interval || object.has_any(&["parents", "epsilon"])) {
        return Format::foreign("a Chronos job; haggle's jobs have no schedule and no parents");
    }
    if object.has("task_id") && object.has_array("resources") {
        return Format::foreign("a Mesos TaskInfo");
    }
    if object.has("apiVersion") && object.has("kind") {
        return Format::foreign("a Kubernetes manifest");
    }
    if object.has("name") {
        return None;
    }
    if object.has_array("apps") || object.has_array("groups") || object.has_array("pods") {
        return Format::foreign(
            "a Marathon group or list of apps; each app needs its own job file",
        );
    }
    let has_id = object.string("id").is_some();
    if has_id && object.has_array("containers") {
        return Format::foreign("a Marathon pod; each of haggle's tasks has one container");
    }
    if has_id && object.has_object("run") {
        return Format::foreign("a Metronome job");
    }
    let is_app = has_id && object.has_any(&["cmd", "args", "container", "constraints"]);
    if is_app || object.has_object("app") {
        return Format::foreign(
            "a Marathon app definition; in a job file, `id` is `name`, `cmd` is `command`, \
             and `constraints` are `policy.placement`",
        );
    }
    None
}

/// Recognizes haggle's own files, other than offers.
fn of_haggle(object: &Object<'_>) -> Option<Format> {
    if object.has_any(&["command", "image"]) {
        Some(Format::Job)
    } else if object.has("manifest") || (object.has_array("stages") && object.has("name")) {
        Some(Format::Manifest)
    } else if object.has_any(&["stages", "policies", "trust", "queues"])
        || object.has_array("framework")
    {
        Some(Format::Config)
    } else if object.has("case") {
        Some(Format::Cases)
    } else if object.has_any(&["sparkProperties", "appResource"]) {
        Some(Format::Submission)
    } else if object.has("decisions") {
        Format::foreign("the output of `haggle eval`")
    } else {
        None
    }
}

/// Recognizes a master's lists of agents, parts of those lists, and an agent's own state.
fn of_agents(object: &Object<'_>) -> Option<Format> {
    if object.has_array("slaves") {
        return Some(Format::MasterState);
    }
    if object.has("hostname") && object.has_object("resources") {
        if object.has_any(&["master_hostname", "flags", "frameworks", "completed_frameworks"]) {
            return Format::foreign("an agent's own /state, and not its master's");
        }
        if !object.has("tasks") {
            return Some(Format::StateAgent);
        }
    }
    if let Some(state) = object.object("get_state") {
        if state.has("get_agents") {
            return Some(Format::OperatorState);
        }
        return Format::foreign(
            "an answer to GET_STATE without `get_agents`, as an agent gives it",
        );
    }
    if object.has("get_agents") {
        Some(Format::OperatorAgents)
    } else if object.has_array("agents") {
        Some(Format::AgentList)
    } else if object.has("agent_info") {
        Some(Format::OperatorAgent)
    } else {
        None
    }
}

/// Recognizes the events, calls and answers of the scheduler API and the operator API.
fn of_api_message(object: &Object<'_>) -> Option<Format> {
    if object.has_array("offers") {
        return Some(Format::OfferList);
    }
    if object.has_object("offers") {
        return Some(Format::SchedulerEvent);
    }
    let name = object.string("type")?;
    let has_snapshot = object.object("subscribed").is_some_and(|body| body.has("get_state"));
    if has_snapshot || OPERATOR_EVENTS.contains(&name.as_str()) {
        return Some(Format::OperatorEvent);
    }
    if name == "OFFERS" {
        return Format::foreign("an OFFERS event without its `offers`");
    }
    if event::Type::from_str_name(&name).is_some() && !object.has("framework_id") {
        return Some(Format::SchedulerEvent);
    }
    if call::Type::from_str_name(&name).is_some() {
        return Format::foreign(&format!("a {name} call, and not a master's answer to one"));
    }
    if !name.starts_with("GET_") {
        return None;
    }
    let shown = text::one_line(&name, 40);
    if object.has(&name.to_lowercase()) {
        Format::foreign(&format!("an answer to {shown}, which does not list agents"))
    } else {
        Format::foreign(&format!("a {shown} call, and not a master's answer to one"))
    }
}

/// Recognizes the answers of the [`OTHER_ENDPOINTS`].
fn of_other_endpoint(object: &Object<'_>) -> Option<Format> {
    if object.has("name") {
        return None;
    }
    let (_, endpoint) = OTHER_ENDPOINTS.iter().find(|(key, _)| object.has(key))?;
    Format::foreign(endpoint)
}
