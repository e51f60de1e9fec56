use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{FrameworkId, Resource, TaskId};
use haggle_mesos::{Attribute, Offer, OperationKind};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{JobName, Timestamp, masked};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::reason::Reason;
use crate::verify::Verified;

/// How one offer was answered. It serializes as a line of the decision log.
#[derive(Clone, Debug)]
pub struct Decision {
    /// When.
    pub time: Timestamp,
    /// The offer.
    pub offer: Offer,
    /// The tasks launched on it if it was accepted, or else why it was declined.
    pub outcome: Result<Vec<Placed>, Reason>,
    /// What was reserved or released on it.
    pub operations: Vec<Operation>,
    /// For how long it, or what is left of it, is refused. `None` is the master's default.
    pub refusal: Option<Duration>,
    /// The policies that decided.
    pub policies: Arc<Policies>,
    /// If the offer was for a framework behind the gateway.
    pub gateway: Option<Box<GatewayDecision>>,
}

/// An offer's passage through the gateway.
#[derive(Clone, Debug)]
pub struct GatewayDecision {
    /// The framework that it was for.
    pub framework: FrameworkId,
    /// That one's name.
    pub name: JobName,
    /// What it saw of the offer.
    pub shown: Vec<Resource>,
}

/// One task of a [`Decision`].
#[derive(Clone, Debug)]
pub struct Placed {
    /// Its job.
    pub job: JobName,
    /// Its id.
    pub task_id: TaskId,
    /// What it takes.
    pub slices: Verified,
    /// What its executor takes, if the task is the one that starts it.
    pub executor: Option<Verified>,
}

impl Decision {
    /// What has been reserved or released is wanted back at once.
    pub(crate) fn converted(
        time: Timestamp,
        offer: Offer,
        operations: Vec<Operation>,
        policies: Arc<Policies>,
    ) -> Self {
        let refusal = Some(Duration::ZERO);
        Self { time, offer, outcome: Ok(Vec::new()), operations, refusal, policies, gateway: None }
    }

    /// For a decline, the [code](crate::reason::Cause::code) of its cause.
    pub fn cause(&self) -> Option<&'static str> {
        self.outcome.as_ref().err().map(|reason| reason.cause.code())
    }

    /// What its tasks leave of the offer.
    pub fn into_leftover(self) -> Offer {
        let Ok(tasks) = &self.outcome else { return self.offer };
        let mut left = self.offer.amounts().clone();
        let taken = tasks.iter().flat_map(|task| task.executor.iter().chain([&task.slices]));
        taken.flat_map(Verified::slices).for_each(|slice| _ = left.take(slice));
        self.offer.reduced(&left)
    }

    /// `launched`, `declined`, `shown` to a framework, or `converted` if resources were only
    /// reserved or released.
    pub fn outcome_name(&self) -> &'static str {
        match &self.outcome {
            Ok(_) if self.gateway.is_some() => "shown",
            Ok(tasks) if tasks.is_empty() => "converted",
            Ok(_) => "launched",
            Err(_) => "declined",
        }
    }
}

impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (offer, agent) = (&self.offer, self.offer.agent());
        let task = |placed: &Placed| {
            json!({
                "job": placed.job,
                "task_id": placed.task_id.value,
                "resources": resources(&placed.slices.resources(offer)),
                "executor": placed.executor.as_ref().map(|slices| resources(&slices.resources(offer))),
            })
        };
        let reason = |reason: &Reason| json!({"job": reason.job, "cause": reason.cause.code(), "message": reason.cause.to_string()});
        let operations = self.operations.iter().filter_map(OperationKind::of);
        let policies = Stage::all().flat_map(|stage| {
            self.policies.stage(stage).iter().map(move |policy| {
                let digest = policy.component.digest();
                json!({"stage": stage, "name": policy.name, "digest": digest, "settings": masked(&policy.settings)})
            })
        });
        json!({
            "version": 1,
            "time": format!("{:.3}", self.time.civil()),
            "offer_id": offer.id().value,
            "agent_id": agent.id.value,
            "hostname": agent.hostname,
            "role": offer.role(),
            "attributes": Attribute::by_name(&agent.attributes),
            "resources": resources(offer.resources()),
            "outcome": self.outcome_name(),
            "operations": operations.map(|(kind, all)| json!({"type": kind, "resources": resources(all)})).collect::<Value>(),
            "tasks": self.outcome.iter().flatten().map(task).collect::<Value>(),
            "framework_id": self.gateway.as_ref().map(|it| &it.framework.value),
            "shown": self.gateway.as_ref().map(|it| resources(&it.shown)),
            "reason": self.outcome.as_ref().err().map(reason),
            "refuse_seconds": self.refusal.map(|refusal| refusal.as_millis() as f64 / 1000.0),
            "policies": policies.collect::<Value>(),
        })
        .serialize(serializer)
    }
}

/// One spelling for both of Mesos' reservation formats.
fn resources(resources: &[Resource]) -> Value {
    let resource = |resource: &Resource| {
        let reservations = resource.reservation_stack().map(|level| {
            let labels: BTreeMap<_, _> = level.labels.iter().map(|l| (&l.key, &l.value)).collect();
            json!({"role": level.role, "dynamic": level.dynamic, "principal": level.principal, "labels": labels})
        });
        json!({
            "name": resource.name,
            "amount": resource.amount().ok(),
            "reservations": reservations.collect::<Value>(),
            "revocable": resource.revocable.is_some(),
            "volume": resource.volume_id(),
        })
    };
    resources.iter().map(resource).collect()
}
