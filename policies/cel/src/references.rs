//! Finding the inputs that an expression reads, so that the policy's interest asks for no others.
//! The same walk of the expression finds unknown variables, fields and functions.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use haggle_sdk::{AgentParts, Interest};
use regex_lite::Regex;

use crate::functions::is_declared;
use crate::tree::{path, string_literal};

/// The fields of `agent`, as an error message lists them.
const AGENT_FIELDS: &str = "`id`, `hostname`, `region`, `zone`, `attributes` and `free`";
const JOB_FIELDS: [&str; 9] =
    ["name", "kind", "role", "priority", "cpus", "mem", "disk", "gpus", "resources"];
/// The resources that are in `agent.free` when an expression reads all of that map.
const USUAL_RESOURCES: [&str; 4] = ["cpus", "mem", "disk", "gpus"];
/// CEL's names for its types, which parse as variables, as in `type(x) == string`.
const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// The inputs that an expression reads.
pub(crate) struct References {
    parts: AgentParts,
    /// The names of the attributes that are read, or `None` if any attribute may be.
    attributes: Option<BTreeSet<String>>,
    /// The names of the resources whose free amounts are read.
    pub(crate) resources: BTreeSet<String>,
    /// Whether the variable `job` is read.
    pub(crate) job: bool,
    /// Whether the variable `placements` is read.
    pub(crate) placements: bool,
}

/// An error in an expression that parses, such as an unknown name.
pub(crate) struct Mistake {
    /// The word at fault, as it is written in the source. A function's name includes the `(`.
    pub(crate) word: String,
    pub(crate) message: String,
}

impl Mistake {
    fn new(word: &str, message: String) -> Self {
        Self { word: word.to_owned(), message }
    }
}

impl References {
    /// Finds the inputs that `tree` reads, or the first mistake in it.
    pub(crate) fn of(tree: &IdedExpr) -> Result<Self, Mistake> {
        let mut references = Self {
            parts: AgentParts::empty(),
            attributes: Some(BTreeSet::new()),
            resources: BTreeSet::new(),
            job: false,
            placements: false,
        };
        references.visit(tree, &[])?;
        Ok(references)
    }

    /// Adds these inputs to `interest`.
    pub(crate) fn add_to(&self, interest: Interest) -> Interest {
        let mut interest = interest.parts(self.parts).resources(&self.resources);
        interest.placements |= self.placements;
        match &self.attributes {
            Some(names) => interest.attributes(names),
            None => Interest { attributes: None, ..interest },
        }
    }

    /// Records what `node` and its children read. `locals` are the variables that enclosing macros
    /// declare, such as the `p` in `placements.all(p, ...)`.
    fn visit(&mut self, node: &IdedExpr, locals: &[&str]) -> Result<(), Mistake> {
        if let Some(path) = path(node) {
            let is_local = path.first().is_some_and(|variable| locals.contains(variable));
            return if is_local { Ok(()) } else { self.record_path(&path) };
        }
        match &node.expr {
            Expr::Call(call) => self.visit_call(call, locals)?,
            Expr::Comprehension(comprehension) => {
                let declared = [
                    comprehension.iter_var.as_str(),
                    &comprehension.accu_var,
                    comprehension.iter_var2.as_deref().unwrap_or_default(),
                ];
                let inner_locals = [locals, &declared].concat();
                self.visit(&comprehension.loop_cond, &inner_locals)?;
                self.visit(&comprehension.loop_step, &inner_locals)?;
                self.visit(&comprehension.result, &inner_locals)?;
                self.visit(&comprehension.iter_range, locals)?;
                self.visit(&comprehension.accu_init, locals)?;
            }
            Expr::List(list) => {
                for element in &list.elements {
                    self.visit(element, locals)?;
                }
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key, locals)?;
                        self.visit(&entry.value, locals)?;
                    }
                }
            }
            Expr::Select(select) => self.visit(&select.operand, locals)?,
            Expr::Struct(literal) => {
                let name = &literal.type_name;
                return Err(Mistake::new(name, format!("there is no type `{name}`")));
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
        }
        Ok(())
    }

    fn visit_call(&mut self, call: &CallExpr, locals: &[&str]) -> Result<(), Mistake> {
        check_call(call)?;
        // `"fpgas" in agent.free` reads that resource, though it is not part of a path.
        if let [key, map] = call.args.as_slice()
            && call.func_name == operators::IN
            && path(map).is_some_and(|path| path == ["agent", "free"])
            && let Some(resource) = string_literal(key)
        {
            self.resources.insert(resource.to_owned());
        }
        for child in call.target.as_deref().into_iter().chain(&call.args) {
            self.visit(child, locals)?;
        }
        Ok(())
    }

    /// Records a read of a global variable, or of a field below one.
    fn record_path(&mut self, path: &[&str]) -> Result<(), Mistake> {
        match *path {
            ["agent", "id", ..] => self.parts |= AgentParts::ID,
            ["agent", "hostname", ..] => self.parts |= AgentParts::HOSTNAME,
            ["agent", "region", ..] => self.parts |= AgentParts::REGION,
            ["agent", "zone", ..] => self.parts |= AgentParts::ZONE,
            ["agent", "attributes", name, ..] => {
                if let Some(attributes) = &mut self.attributes {
                    attributes.insert(name.to_owned());
                }
            }
            ["agent", "attributes"] => self.attributes = None,
            ["agent", "free", name, ..] => {
                self.resources.insert(name.to_owned());
            }
            ["agent", "free"] => self.record_usual_resources(),
            ["agent"] => {
                self.record_whole_agent();
                self.record_usual_resources();
            }
            ["agent", field, ..] => {
                let message = format!("`agent` has no `{field}`, but {AGENT_FIELDS}");
                return Err(Mistake::new(field, message));
            }
            // A placement has its agent's fields, and reads through a local are not tracked.
            ["placements", ..] => {
                self.placements = true;
                self.record_whole_agent();
            }
            ["job", field, ..] if !JOB_FIELDS.contains(&field) => {
                let message = format!("`job` has no `{field}`, but `{}`", JOB_FIELDS.join("`, `"));
                return Err(Mistake::new(field, message));
            }
            ["job", ..] => self.job = true,
            [name] if TYPE_NAMES.contains(&name) => {}
            [name, ..] => {
                let message = format!("there is no `{name}`, but `agent`, `job` and `placements`");
                return Err(Mistake::new(name, message));
            }
            [] => {}
        }
        Ok(())
    }

    fn record_whole_agent(&mut self) {
        self.parts = AgentParts::all();
        self.attributes = None;
    }

    fn record_usual_resources(&mut self) {
        self.resources.extend(USUAL_RESOURCES.map(String::from));
    }
}

/// Refuses a call of an unknown function, and a call of `matches` with a malformed literal pattern.
fn check_call(call: &CallExpr) -> Result<(), Mistake> {
    let name = &call.func_name;
    // Operators are calls too, under names such as `_+_` and `@in`.
    let is_operator = !name.starts_with(char::is_alphabetic);
    if !is_operator && !is_declared(call) {
        return Err(Mistake::new(&format!("{name}("), format!("there is no function `{name}`")));
    }
    if name == "matches"
        && let Some(pattern) = call.args.last().and_then(string_literal)
        && let Err(error) = Regex::new(pattern)
    {
        let message = format!("the pattern is not a regular expression: {error}");
        return Err(Mistake::new(name, message));
    }
    Ok(())
}
