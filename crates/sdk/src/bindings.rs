//! The bindings generated from the WIT. Each stage has a world of its own, so that a policy exports
//! only the stages that it serves.

/// The `setup` export, the `log` import, and the types that the stages share.
pub mod setup {
    wit_bindgen::generate!({
        world: "policy",
        additional_derives: [PartialEq],
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_setup",
    });
    pub use export_setup as export;
}

/// The `data` export, which every policy has.
pub mod data {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package haggle:sdk; world data-file { export haggle:policy/data@1.1.0; }",
        pub_export_macro: true,
        export_macro_name: "export_data",
    });
    pub use export_data as export;
}

/// Generates one stage's module, which reuses the shared types in [`setup`]. `$export` and `$name`
/// are the name of the stage's export macro, as an identifier and as a string.
macro_rules! stage {
    ($module:ident, $export:ident, $name:literal, $world:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit",
                inline: $world,
                additional_derives: [PartialEq],
                pub_export_macro: true,
                export_macro_name: $name,
                with: { "haggle:policy/types@1.1.0": crate::bindings::setup::haggle::policy::types },
            });
            pub use $export as export;
        }
    };
}

stage!(
    admission,
    export_admission,
    "export_admission",
    "package haggle:sdk; world admission-stage { export haggle:policy/admission@1.1.0; }"
);

stage!(
    queue,
    export_queue,
    "export_queue",
    "package haggle:sdk; world queue-stage { export haggle:policy/queue@1.1.0; }"
);

stage!(
    constraint,
    export_constraint,
    "export_constraint",
    "package haggle:sdk; world constraint-stage { export haggle:policy/constraint@1.1.0; }"
);

stage!(
    partition,
    export_partition,
    "export_partition",
    "package haggle:sdk; world partition-stage { export haggle:policy/partition@1.1.0; }"
);

stage!(
    decline,
    export_decline,
    "export_decline",
    "package haggle:sdk;
    world decline-stage {
        export haggle:policy/decline@1.1.0;
        export haggle:policy/timed-decline@1.1.0;
    }"
);

stage!(
    reservation,
    export_reservation,
    "export_reservation",
    "package haggle:sdk;
    world reservation-stage {
        export haggle:policy/reservation@1.1.0;
        export haggle:policy/timed-reservation@1.1.0;
    }"
);

stage!(
    preemption,
    export_preemption,
    "export_preemption",
    "package haggle:sdk; world preemption-stage { export haggle:policy/preemption@1.1.0; }"
);
