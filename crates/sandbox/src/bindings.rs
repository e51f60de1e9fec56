//! The bindings that wasmtime generates from the WIT. A component exports only the stages that it serves, so each interface
//! is looked up on its own.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package haggle:host;

        world every-stage {
            include haggle:policy/constraint-policy@1.1.0;
            export haggle:policy/partition@1.1.0;
            export haggle:policy/decline@1.1.0;
            export haggle:policy/reservation@1.1.0;
            export haggle:policy/admission@1.1.0;
            export haggle:policy/queue@1.1.0;
            export haggle:policy/preemption@1.1.0;
            export haggle:policy/data@1.1.0;
            export haggle:policy/timed-decline@1.1.0;
            export haggle:policy/timed-reservation@1.1.0;
        }
    ",
    imports: { default: trappable },
});

pub(crate) use self::exports::haggle::policy::{
    admission, constraint, data, decline, partition, preemption, queue, reservation, setup,
    timed_decline, timed_reservation,
};
pub(crate) use self::haggle::policy::{log, types};
