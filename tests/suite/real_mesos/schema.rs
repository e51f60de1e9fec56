use std::collections::BTreeMap;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};

use super::rig;
use crate::support::process::{Ran, Scratch};

/// Every field and enum value by its full name, with its number, type and label.
fn members(bytes: &[u8]) -> BTreeMap<String, String> {
    fn visit(
        scope: &str,
        messages: &[DescriptorProto],
        enums: &[EnumDescriptorProto],
        all: &mut BTreeMap<String, String>,
    ) {
        for item in enums {
            all.extend(item.value.iter().map(|it| {
                (format!("{scope}.{}.{}", item.name(), it.name()), it.number().to_string())
            }));
        }
        for message in messages {
            let scope = format!("{scope}.{}", message.name());
            for it in &message.field {
                all.insert(
                    format!("{scope}.{}", it.name()),
                    format!(
                        "{} {:?} {} {:?}",
                        it.number(),
                        it.r#type(),
                        it.type_name(),
                        it.label()
                    ),
                );
            }
            visit(&scope, &message.nested_type, &message.enum_type, all);
        }
    }
    let mut all = BTreeMap::new();
    for file in FileDescriptorSet::decode(bytes).unwrap().file {
        visit(&format!(".{}", file.package()), &file.message_type, &file.enum_type, &mut all);
    }
    all
}

#[test]
#[ignore = "needs real Mesos"]
fn the_schema_is_part_of_mesos_own_and_has_all_of_a_resource() {
    let scratch = Scratch::new();
    Ran::of(rig().args(["descriptors", &scratch.path("mesos.pb")])).ok();
    let (ours, theirs) = (
        members(haggle_mesos::proto::DESCRIPTORS),
        members(&std::fs::read(scratch.path("mesos.pb")).unwrap()),
    );
    let differing: Vec<&String> =
        ours.keys().filter(|&name| theirs.get(name) != ours.get(name)).collect();
    assert_eq!(
        differing,
        [".mesos.v1.Offer.framework_id"],
        "only this is optional here and required there"
    );

    let mut pending = vec![".mesos.v1.Resource".to_owned(), ".mesos.v1.TaskState".to_owned()];
    while let Some(message) = pending.pop() {
        let own = |name: &&String| name.rsplit_once('.').unwrap().0 == message;
        for name in theirs.keys().filter(own) {
            assert!(ours.contains_key(name), "{name} is missing");
            pending.extend(
                theirs[name].split(' ').nth(2).filter(|it| !it.is_empty()).map(str::to_owned),
            );
        }
    }
}
