//! Generates the messages, each field with the serde attributes that spell it as Mesos' JSON does.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use heck::{ToSnakeCase, ToUpperCamelCase};
use prost::Message;
use prost_build::Config;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["mesos.proto", "master.proto", "scheduler.proto"], ["proto"])?;
    let mut generator = Generator::default();
    for file in &files.file {
        generator.visit(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
    }
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("enums.rs"), generator.enums)?;
    fs::write(Path::new(&out).join("descriptors.pb"), files.encode_to_vec())?;
    generator
        .config
        .message_attribute(".", "#[derive(serde::Serialize, serde::Deserialize)]")
        .prost_path("crate::prost_shim")
        .btree_map(["."])
        // Fields that are seldom set are boxed, since a round is slower the larger its messages are.
        .boxed(".mesos.v1.Attribute.ranges")
        .boxed(".mesos.v1.Attribute.set")
        .boxed(".mesos.v1.ContainerInfo.docker")
        .boxed(".mesos.v1.ContainerInfo.mesos")
        .boxed(".mesos.v1.Environment.Variable.secret")
        .boxed(".mesos.v1.Offer.domain")
        .boxed(".mesos.v1.Offer.url")
        .boxed(".mesos.v1.Resource.set")
        .boxed(".mesos.v1.Resource.disk")
        .boxed(".mesos.v1.Resource.reservation")
        .boxed(".mesos.v1.Resource.provider_id")
        .boxed(".mesos.v1.TaskInfo.executor")
        .boxed(".mesos.v1.TaskInfo.container")
        .boxed(".mesos.v1.TaskInfo.health_check")
        .boxed(".mesos.v1.Offer.Operation.launch_group")
        .boxed(".mesos.v1.Offer.Operation.grow_volume")
        .boxed(".mesos.v1.Offer.Operation.shrink_volume")
        .boxed(".mesos.v1.Offer.Operation.create_disk")
        .boxed(".mesos.v1.Offer.Operation.destroy_disk")
        .boxed(".mesos.v1.scheduler.Call.update_framework")
        .boxed(".mesos.v1.scheduler.Call.subscribe")
        .compile_fds(files)?;
    Ok(())
}

#[derive(Default)]
struct Generator {
    config: Config,
    /// Source code that gives each enum its JSON form.
    enums: String,
}

impl Generator {
    fn visit(&mut self, scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) {
        for item in enums {
            self.enums += &format!("named!({});\n", rust_path(&format!("{scope}.{}", item.name())));
        }
        for message in messages {
            let path = format!("{scope}.{}", message.name());
            if message.name().ends_with("ID") {
                self.config.message_attribute(&path, "#[derive(PartialOrd, Ord)]");
            }
            for field in &message.field {
                let attribute = format!("#[serde({})]", serde_options(message, field).join(", "));
                self.config.field_attribute(format!("{path}.{}", field.name()), attribute);
            }
            self.visit(&path, &message.nested_type, &message.enum_type);
        }
    }
}

fn serde_options(message: &DescriptorProto, field: &FieldDescriptorProto) -> Vec<String> {
    let mut options = Vec::new();
    if field.label() != Label::Required {
        options.push(r#"default, skip_serializing_if = "crate::json::is_unset""#.to_owned());
    }
    // A file of offers may say `slave_id`. Calls get no such alias: a master ignores `slave_id` in
    // them, and some frameworks send it beside `agent_id`.
    if (message.name(), field.name()) == ("Offer", "agent_id") {
        options.push(r#"alias = "slave_id""#.to_owned());
    }
    let spelling = match field.r#type() {
        _ if field.label() == Label::Repeated => {
            // protoc declares a map as a repeated message whose name ends like this.
            let reader = if field.type_name().ends_with("Entry") { "map" } else { "repeated" };
            options.push(format!(r#"deserialize_with = "crate::json::{reader}""#));
            return options;
        }
        Type::Enum => format!("Name<{}>", rust_path(field.type_name())),
        Type::Bytes => "Base64".to_owned(),
        Type::Bool | Type::Double | Type::Int32 | Type::Int64 | Type::Uint32 | Type::Uint64 => {
            "Number".to_owned()
        }
        _ => return options,
    };
    let presence = if field.label() == Label::Required { "Required" } else { "Optional" };
    options.push(format!(r#"with = "crate::json::{presence}::<crate::json::{spelling}>""#));
    options
}

/// The Rust path of a protobuf type: `crate::proto::resource::DiskInfo` for `.mesos.v1.Resource.DiskInfo`.
fn rust_path(proto_path: &str) -> String {
    let mut parts: Vec<&str> = proto_path.trim_start_matches(".mesos.v1.").split('.').collect();
    let name = parts.pop().unwrap_or_default().to_upper_camel_case();
    let modules: String = parts.iter().map(|part| part.to_snake_case() + "::").collect();
    format!("crate::proto::{modules}{name}")
}
