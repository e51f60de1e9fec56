//! The calls that a scheduler makes. The sender must set [`Call::framework_id`] on each, except
//! on SUBSCRIBE.

use std::time::Duration;

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, message};

use crate::proto::offer::{Operation, operation};
use crate::proto::scheduler::Call;
use crate::proto::scheduler::call::{self, Type};
use crate::proto::{
    AgentId, ExecutorId, Filters, FrameworkInfo, OfferId, OperationId, OperationStatus, TaskId,
    TaskInfo, TaskStatus,
};

/// The refusal that a master applies if a call has no filter, or an invalid one.
pub const DEFAULT_REFUSAL: Duration = Duration::from_secs(5);

/// Opens a subscription, as the same framework as before if `framework` has an id.
pub fn subscribe(framework: FrameworkInfo) -> Call {
    let framework_id = framework.id.clone();
    let body = call::Subscribe { framework_info: framework, suppressed_roles: Vec::new() };
    Call { framework_id, subscribe: Some(Box::new(body)), ..of(Type::Subscribe) }
}

/// Applies `operations` to an offer. What they leave over is not offered again for `refusal`.
pub fn accept(offer: OfferId, operations: Vec<Operation>, refusal: Option<Duration>) -> Call {
    let body = call::Accept { offer_ids: vec![offer], operations, filters: filters(refusal) };
    Call { accept: Some(body), ..of(Type::Accept) }
}

/// The operation that starts `task_infos`.
pub fn launch(task_infos: Vec<TaskInfo>) -> Operation {
    Operation {
        r#type: Some(operation::Type::Launch.into()),
        launch: Some(operation::Launch { task_infos }),
        ..Operation::default()
    }
}

/// Declines offers. They are not made again for `refusal`, or for the master's default of five seconds.
pub fn decline(offer_ids: Vec<OfferId>, refusal: Option<Duration>) -> Call {
    let body = call::Decline { offer_ids, filters: filters(refusal) };
    Call { decline: Some(body), ..of(Type::Decline) }
}

/// Tells the master whether the framework can leave agents in time for their maintenance.
pub fn answer_inverse(inverse_offer_ids: Vec<OfferId>, accept: bool, refusal: Duration) -> Call {
    let filters = filters(Some(refusal));
    if accept {
        let body = call::AcceptInverseOffers { inverse_offer_ids, filters };
        return Call { accept_inverse_offers: Some(body), ..of(Type::AcceptInverseOffers) };
    }
    let body = call::DeclineInverseOffers { inverse_offer_ids, filters };
    Call { decline_inverse_offers: Some(body), ..of(Type::DeclineInverseOffers) }
}

/// Ends suppression and clears every filter, for `roles`.
pub fn revive(roles: Vec<String>) -> Call {
    let roles = roles.into_iter().map(Into::into).collect();
    Call { revive: Some(call::Revive { roles }), ..of(Type::Revive) }
}

/// Stops offers to `roles`.
pub fn suppress(roles: Vec<String>) -> Call {
    let roles = roles.into_iter().map(Into::into).collect();
    Call { suppress: Some(call::Suppress { roles }), ..of(Type::Suppress) }
}

/// Kills a task.
pub fn kill(task_id: TaskId, agent_id: Option<AgentId>) -> Call {
    Call { kill: Some(call::Kill { task_id, agent_id }), ..of(Type::Kill) }
}

/// Stops a custom executor.
pub fn shutdown(executor_id: ExecutorId, agent_id: AgentId) -> Call {
    Call { shutdown: Some(call::Shutdown { executor_id, agent_id }), ..of(Type::Shutdown) }
}

/// Asks for the state of `tasks`, or of all that the master knows if there are none.
pub fn reconcile(tasks: impl IntoIterator<Item = (TaskId, AgentId)>) -> Call {
    let task = |(task_id, agent)| call::reconcile::Task { task_id, agent_id: Some(agent) };
    let body = call::Reconcile { tasks: tasks.into_iter().map(task).collect() };
    Call { reconcile: Some(body), ..of(Type::Reconcile) }
}

/// Asks what became of `operations`.
pub fn reconcile_operations(operations: Vec<(OperationId, AgentId)>) -> Call {
    let operation = |(operation_id, agent)| call::reconcile_operations::Operation {
        operation_id,
        agent_id: Some(agent),
    };
    let body =
        call::ReconcileOperations { operations: operations.into_iter().map(operation).collect() };
    Call { reconcile_operations: Some(body), ..of(Type::ReconcileOperations) }
}

/// Acknowledges a task's update. `None` if the update has no uuid, and so needs no acknowledgement.
pub fn acknowledge(status: &TaskStatus) -> Option<Call> {
    let body = call::Acknowledge {
        uuid: status.uuid.clone().filter(|uuid| !uuid.is_empty())?,
        agent_id: status.agent_id.clone()?,
        task_id: status.task_id.clone(),
    };
    Some(Call { acknowledge: Some(body), ..of(Type::Acknowledge) })
}

/// Acknowledges an operation's update. `None` if the update has no uuid.
pub fn acknowledge_operation(status: &OperationStatus) -> Option<Call> {
    let body = call::AcknowledgeOperationStatus {
        uuid: status.uuid.clone()?.value,
        operation_id: status.operation_id.clone()?,
        agent_id: status.agent_id.clone(),
        resource_provider_id: status.resource_provider_id.clone(),
    };
    Some(Call { acknowledge_operation_status: Some(body), ..of(Type::AcknowledgeOperationStatus) })
}

/// Removes the framework and kills all its tasks.
pub fn teardown() -> Call {
    of(Type::Teardown)
}

/// Encodes `call` as protobuf, to the same bytes as prost would.
///
/// prost measures a message once for each message around it, and an ACCEPT's tasks lie four deep.
/// Here they are written first and wrapped afterwards, so each is measured once. With prost's own
/// encoder, `fill-1k` in `bench/spark` takes a fifth longer.
pub fn encode(call: &Call) -> Vec<u8> {
    // The numbers of the fields, each named for its message.
    const CALL_ACCEPT: u32 = 4;
    const ACCEPT_OFFER_IDS: u32 = 1;
    const ACCEPT_OPERATIONS: u32 = 2;
    const ACCEPT_FILTERS: u32 = 3;
    const OPERATION_LAUNCH: u32 = 2;

    /// The room that is set aside for each task, so that buffers seldom grow.
    const TYPICAL_TASK_BYTES: usize = 1024;

    fn wrap(tag: u32, body: &[u8], out: &mut Vec<u8>) {
        encode_key(tag, WireType::LengthDelimited, out);
        encode_varint(body.len() as u64, out);
        out.extend_from_slice(body);
    }

    let Some(call::Accept { offer_ids, operations, filters }) = &call.accept else {
        return call.encode_to_vec();
    };
    let task_count: usize = operations
        .iter()
        .flat_map(|operation| &operation.launch)
        .map(|launch| launch.task_infos.len())
        .sum();
    let mut accept = Vec::with_capacity(task_count * TYPICAL_TASK_BYTES);
    message::encode_repeated(ACCEPT_OFFER_IDS, offer_ids, &mut accept);
    for operation in operations {
        let (Some(launch), None) = (&operation.launch, &operation.id) else {
            message::encode(ACCEPT_OPERATIONS, operation, &mut accept);
            continue;
        };
        let mut tasks = Vec::with_capacity(launch.task_infos.len() * TYPICAL_TASK_BYTES);
        launch.encode_raw(&mut tasks);
        let mut body =
            Operation { r#type: operation.r#type, ..Operation::default() }.encode_to_vec();
        wrap(OPERATION_LAUNCH, &tasks, &mut body);
        wrap(ACCEPT_OPERATIONS, &body, &mut accept);
    }
    if let Some(filters) = filters {
        message::encode(ACCEPT_FILTERS, filters, &mut accept);
    }
    let mut out =
        Call { framework_id: call.framework_id.clone(), ..of(Type::Accept) }.encode_to_vec();
    wrap(CALL_ACCEPT, &accept, &mut out);
    out
}

/// The length of `call` in protobuf.
pub fn encoded_len(call: &Call) -> usize {
    call.encoded_len()
}

/// The filters that tell the master not to offer the same resources for `refusal`.
pub fn filters(refusal: Option<Duration>) -> Option<Filters> {
    // Dividing whole milliseconds gives the double nearest to the decimal, such as 1.118.
    refusal.map(|refusal| Filters { refuse_seconds: Some(refusal.as_millis() as f64 / 1000.0) })
}

/// A call of this type, with nothing in it.
fn of(kind: Type) -> Call {
    Call { r#type: Some(kind.into()), ..Call::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OperationKind;

    #[test]
    fn an_accept_is_encoded_as_prost_would() {
        let task = |size| TaskInfo { data: Some(vec![7; size]), ..TaskInfo::default() };
        let reserve = OperationKind::Reserve.operation("r".into(), vec![Default::default()]);
        for (tasks, refusal) in
            [(vec![], None), (vec![task(1), task(200), task(20_000)], Some(Duration::ZERO))]
        {
            let mut call = accept("o".into(), vec![reserve.clone(), launch(tasks)], refusal);
            call.framework_id = Some("f".into());
            assert_eq!(encode(&call), call.encode_to_vec());
        }
    }
}
