//! Finding the inputs that an expression reads, so that the policy's interest asks for no others.
//! The same walk of the expression finds unknown variables, fields and functions.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, operators};
use haggle_sdk::{AgentParts, Interest};
use regex_lite::Regex;

use crate::functions::is_declared;
use crate::slots;
use crate::tree::{children, path, string_literal};

/// The fields of `agent`, as an error message lists them.
const AGENT_FIELDS: &str =
    "`id`, `hostname`, `region`, `zone`, `attributes`, `free`, `total` and `jobs`";
/// The fields of `job` that an expression gets when it reads that whole map.
const USUAL_JOB_FIELDS: [&str; 9] =
    ["name", "kind", "role", "priority", "cpus", "mem", "disk", "gpus", "resources"];
/// The fields of `job` that an expression gets only if it names them.
const NAMED_JOB_FIELDS: [&str; 9] =
    ["owner", "queue", "preemptible", "user", "image", "labels", "instances", "max", "waited"];
/// The resources that a map of amounts has, if only as 0, when an expression reads all of it.
const USUAL_RESOURCES: [&str; 4] = ["cpus", "mem", "disk", "gpus"];
/// CEL's names for its types, which parse as variables, as in `type(x) == string`.
const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// The inputs that an expression reads.
pub(crate) struct References {
    /// Whether the variable `agent` is read.
    pub(crate) agent: bool,
    parts: AgentParts,
    /// The names of the attributes that are read.
    attributes: BTreeSet<String>,
    /// Whether any other attribute may be read too.
    all_attributes: bool,
    /// The resources that are read in `agent.free`.
    pub(crate) free: BTreeSet<String>,
    /// The resources that are named in `agent.total`. Empty if that map is not read.
    pub(crate) totals: BTreeSet<String>,
    /// Whether `agent.jobs` is read.
    pub(crate) running_jobs: bool,
    /// The fields of `job` that are read.
    pub(crate) job_fields: BTreeSet<String>,
    /// The resources that are named in `job.max`.
    pub(crate) max: BTreeSet<String>,
    /// Whether the variable `placements` is read.
    pub(crate) placements: bool,
    /// Whether the variable `now` is read.
    pub(crate) now: bool,
    /// Whether the variable `data` is read.
    pub(crate) data: bool,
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
            agent: false,
            parts: AgentParts::empty(),
            attributes: BTreeSet::new(),
            all_attributes: false,
            free: BTreeSet::new(),
            totals: BTreeSet::new(),
            running_jobs: false,
            job_fields: BTreeSet::new(),
            max: BTreeSet::new(),
            placements: false,
            now: false,
            data: false,
        };
        references.visit(tree, &[])?;
        Ok(references)
    }

    /// Adds these inputs to `interest`.
    pub(crate) fn add_to(&self, interest: Interest) -> Interest {
        let mut interest =
            interest.parts(self.parts).resources(&self.free).attributes(&self.attributes);
        interest.placements |= self.placements;
        if self.all_attributes {
            interest.attributes = None;
        }
        if !self.totals.is_empty() {
            interest = interest.totals();
        }
        if self.running_jobs {
            interest = interest.jobs();
        }
        for field in &self.job_fields {
            interest = match field.as_str() {
                "kind" => interest,
                "waited" => interest.waiting(),
                "preemptible" => interest.job_field("queue"),
                "name" | "owner" | "queue" | "user" | "image" | "labels" | "instances" | "max" => {
                    interest.job_field(field)
                }
                _ => interest.job_field("demand"),
            };
        }
        if self.data {
            interest = interest.data();
        }
        interest
    }

    /// Records what `node` and its children read. `locals` are the variables that enclosing macros
    /// declare, such as the `p` in `placements.all(p, ...)`.
    fn visit(&mut self, node: &IdedExpr, locals: &[&str]) -> Result<(), Mistake> {
        if let Some(path) = path(node) {
            let is_local = path.first().is_some_and(|variable| locals.contains(variable));
            if is_local {
                return Ok(());
            }
            if let Expr::Select(_) = node.expr {
                check_spelling(&path)?;
            }
            return self.record_path(&path);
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
            Expr::Struct(literal) => {
                let name = &literal.type_name;
                return Err(Mistake::new(name, format!("there is no type `{name}`")));
            }
            _ => {
                for child in children(node) {
                    self.visit(child, locals)?;
                }
            }
        }
        Ok(())
    }

    fn visit_call(&mut self, call: &CallExpr, locals: &[&str]) -> Result<(), Mistake> {
        check_call(call)?;
        // `"fpgas" in agent.free` and `"user" in job` read a key that is not part of a path.
        if let [key, map] = call.args.as_slice()
            && call.func_name == operators::IN
            && let (Some(key), Some(map)) = (string_literal(key), path(map))
            && map.first().is_some_and(|variable| !locals.contains(variable))
        {
            // A key that the map never has is no mistake here. The test is simply false.
            _ = self.record_path(&[map.as_slice(), &[key]].concat());
        }
        for child in call.target.as_deref().into_iter().chain(&call.args) {
            self.visit(child, locals)?;
        }
        Ok(())
    }

    /// Records a read of a global variable, or of a field below one.
    fn record_path(&mut self, path: &[&str]) -> Result<(), Mistake> {
        match *path {
            ["agent", ref fields @ ..] => self.record_agent_path(fields)?,
            ["job", ref fields @ ..] => self.record_job_path(fields)?,
            // A placement has its agent's fields, and reads through a local are not tracked.
            ["placements", ..] => {
                self.placements = true;
                self.record_whole_agent();
            }
            ["now", ..] => self.now = true,
            ["data", ..] => self.data = true,
            [name] if TYPE_NAMES.contains(&name) => {}
            [name, ..] if slots::number(name).is_some() => {}
            [name, ..] => {
                let message = format!(
                    "there is no `{name}`, but `agent`, `job`, `placements`, `now` and `data`"
                );
                return Err(Mistake::new(name, message));
            }
            [] => {}
        }
        Ok(())
    }

    fn record_agent_path(&mut self, fields: &[&str]) -> Result<(), Mistake> {
        self.agent = true;
        match *fields {
            ["id", ..] => self.parts |= AgentParts::ID,
            ["hostname", ..] => self.parts |= AgentParts::HOSTNAME,
            ["region", ..] => self.parts |= AgentParts::REGION,
            ["zone", ..] => self.parts |= AgentParts::ZONE,
            ["attributes", name, ..] => {
                self.attributes.insert(name.to_owned());
            }
            ["attributes"] => self.all_attributes = true,
            ["free", ref rest @ ..] => record_amount(&mut self.free, rest),
            ["total", ref rest @ ..] => record_amount(&mut self.totals, rest),
            ["jobs", ..] => self.running_jobs = true,
            [] => {
                self.record_whole_agent();
                record_amount(&mut self.free, &[]);
            }
            [field, ..] => {
                let message = format!("`agent` has no `{field}`, but {AGENT_FIELDS}");
                return Err(Mistake::new(field, message));
            }
        }
        Ok(())
    }

    fn record_job_path(&mut self, fields: &[&str]) -> Result<(), Mistake> {
        let Some((&field, rest)) = fields.split_first() else {
            self.job_fields.extend(USUAL_JOB_FIELDS.map(String::from));
            return Ok(());
        };
        let known = [USUAL_JOB_FIELDS.as_slice(), &NAMED_JOB_FIELDS].concat();
        if !known.contains(&field) {
            let message = format!("`job` has no `{field}`, but `{}`", known.join("`, `"));
            return Err(Mistake::new(field, message));
        }
        if field == "max" {
            record_amount(&mut self.max, rest);
        }
        self.job_fields.insert(field.to_owned());
        Ok(())
    }

    fn record_whole_agent(&mut self) {
        self.parts = AgentParts::all();
        self.all_attributes = true;
    }
}

/// Records a read of a map of amounts. `rest` is the path below the map, which is empty if the
/// whole map is read.
fn record_amount(resources: &mut BTreeSet<String>, rest: &[&str]) {
    match rest.first() {
        Some(&name) => {
            resources.insert(name.to_owned());
        }
        None => resources.extend(USUAL_RESOURCES.map(String::from)),
    }
}

/// Refuses a common misspelling of a resource. It would read as 0, and so turn a limit off.
fn check_spelling(path: &[&str]) -> Result<(), Mistake> {
    let (["job", "max", name] | ["agent", "total", name]) = *path else { return Ok(()) };
    let meant = match name {
        "cpu" | "cores" => "cpus",
        "memory" | "ram" => "mem",
        "gpu" => "gpus",
        _ => return Ok(()),
    };
    let message =
        format!("Mesos calls that `{meant}`; write `[\"{name}\"]` for a resource of your own");
    Err(Mistake::new(name, message))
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
