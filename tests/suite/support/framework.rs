//! A v1 framework that a test works by hand, in JSON.

use std::time::{Duration, Instant};

use haggle_client::http::{Trust, Url};
use haggle_client::{CallResponse, Error, Events, Subscription};
use haggle_mesos::{Encoding, Raw, utf8};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::process::RUNTIME;

pub(crate) struct Framework {
    pub(crate) id: Value,
    pub(crate) stream_id: String,
    events: Events,
    calls: mpsc::UnboundedSender<(Raw, oneshot::Sender<CallResponse>)>,
}

fn raw(value: &Value) -> Raw {
    Raw { encoding: Encoding::Json, bytes: utf8::unescape(&value.to_string()).into_owned().into() }
}

/// A task of 32 MiB and so many unreserved cpus on the agent of `offer`.
pub(crate) fn task(offer: &Value, id: &str, cpus: f64) -> Value {
    let scalar = |name, value| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
    json!({"name": "task", "task_id": {"value": id}, "agent_id": offer["agent_id"],
        "resources": [scalar("cpus", cpus), scalar("mem", 32.0)], "command": {"value": "sleep 600"}})
}

pub(crate) fn cpus(offer: &Value) -> f64 {
    let cpus = offer["resources"].as_array().unwrap().iter().filter(|it| it["name"] == "cpus");
    cpus.map(|it| it["scalar"]["value"].as_f64().unwrap()).sum()
}

impl Framework {
    pub(crate) fn subscribe(master: &str, info: Value) -> Self {
        Self::try_subscribe(master, info, None).unwrap()
    }

    pub(crate) fn try_subscribe(
        master: &str,
        mut info: Value,
        authorization: Option<&str>,
    ) -> Result<Self, Error> {
        info["user"] = "root".into();
        let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": {"framework_info": info}});
        let (url, trust) = (Url::parse(master, 0)?, Trust::default());
        let Subscription { events, calls } = RUNTIME.block_on(Subscription::open(
            &url,
            &trust,
            authorization,
            &raw(&call),
            Encoding::Json,
        ))?;
        let stream_id = calls.stream_id().unwrap().to_owned();
        let (sender, queue) = mpsc::unbounded_channel::<(Raw, oneshot::Sender<CallResponse>)>();
        RUNTIME.spawn(async move {
            let answered = |reply: oneshot::Sender<_>, answer| {
                _ = reply.send(answer);
                Ok(())
            };
            calls.run(queue, answered).await
        });
        let mut framework = Self { id: Value::Null, stream_id, events, calls: sender };
        framework.id = framework.next("SUBSCRIBED")["framework_id"].clone();
        Ok(framework)
    }

    /// The next event before `deadline`, or `None` if the stream has ended. Updates are acknowledged.
    pub(crate) fn next_event(&mut self, deadline: Instant) -> Option<Value> {
        let next = async { tokio::time::timeout_at(deadline.into(), self.events.next()).await };
        let (_, raw) = RUNTIME.block_on(next).unwrap().ok()?;
        let event: Value = serde_json::from_str(&utf8::escape(&raw.bytes)).unwrap();
        let status = &event["update"]["status"];
        if status["uuid"].is_string() {
            let body = json!({"agent_id": status["agent_id"], "task_id": status["task_id"], "uuid": status["uuid"]});
            self.call("ACKNOWLEDGE", body);
        }
        Some(event)
    }

    /// The body of the next event of this type. Updates are acknowledged, whether wanted or not.
    pub(crate) fn next(&mut self, kind: &str) -> Value {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let event = self.next_event(deadline).unwrap();
            assert!(kind == "ERROR" || event["type"] != "ERROR", "{event}");
            if event["type"] == kind {
                return event[kind.to_lowercase()].clone();
            }
        }
    }

    pub(crate) fn offers(&mut self) -> Vec<Value> {
        self.next("OFFERS")["offers"].as_array().unwrap().clone()
    }

    /// Makes a call with this body, and gives the answer's status.
    pub(crate) fn call(&self, kind: &str, body: Value) -> u16 {
        let (reply, answer) = oneshot::channel();
        let call = json!({"type": kind, "framework_id": self.id, kind.to_lowercase(): body});
        _ = self.calls.send((raw(&call), reply));
        answer.blocking_recv().map_or(0, |answer| answer.status.as_u16())
    }

    pub(crate) fn launch(&self, offer: &Value, tasks: &[Value]) {
        let launch = json!({"type": "LAUNCH", "launch": {"task_infos": tasks}});
        let body = json!({"offer_ids": [offer["id"]], "operations": [launch], "filters": {"refuse_seconds": 0}});
        assert_eq!(self.call("ACCEPT", body), 202);
    }
}
