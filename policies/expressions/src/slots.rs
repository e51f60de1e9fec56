//! Giving the small values that an expression reads variables of their own.
//!
//! To evaluate `agent.free.cpus` as it is written, the whole map `agent` must be built for each
//! candidate, and the interpreter searches its scopes for each prefix of the name. A list of literals
//! is built again each time that it is reached. This module replaces such a part of an expression with a
//! *slot*: a variable such as `@0`, which no expression can spell, and which is found by its number.

use cel::common::ast::Expr;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr, Value};

use crate::data::Data;
use crate::placements::PlacementQuery;
use crate::references::References;
use crate::tree::{children_mut, path};
use crate::variables::{self, Inputs, Unset};

/// What a slot stands for.
pub(crate) enum Slot {
    /// A list of literals.
    Constant(Box<dyn Val>),
    /// `agent.id`, `agent.hostname`, `agent.region` or `agent.zone`.
    AgentText(String),
    /// `agent.attributes.NAME`.
    Attribute(String),
    /// `agent.free.NAME`.
    Free(String),
    /// `agent.total.NAME`.
    Total(String),
    /// `job.NAME`.
    Job(String),
    /// A use of `placements`.
    Placements(PlacementQuery),
}

/// An expression's slots. The variable `@0` is the first.
#[derive(Default)]
pub(crate) struct Slots(Vec<Slot>);

/// The values of the slots, and of `data`, for one run.
pub(crate) struct SlotValues<'a> {
    /// `None` where reading the slot is an error.
    values: Vec<Option<CowVal<'a, 'a>>>,
    data: Option<&'a Data>,
}

impl Slots {
    /// Replaces `node` with a new slot.
    pub(crate) fn replace(&mut self, node: &mut IdedExpr, slot: Slot) {
        node.expr = Expr::Ident(format!("@{}", self.0.len()));
        self.0.push(slot);
    }

    /// Replaces each list of literals in `node`, and each read of one field of `agent` or `job`.
    /// `locals` are the variables that enclosing macros declare, which may shadow those two.
    pub(crate) fn replace_reads(&mut self, node: &mut IdedExpr, locals: &[String]) {
        if let Some(slot) = constant(node).or_else(|| read(node, locals)) {
            return self.replace(node, slot);
        }
        for (child, declared) in children_mut(node) {
            self.replace_reads(child, &[locals, &declared].concat());
        }
    }

    /// The uses of `placements` that have slots.
    pub(crate) fn placement_queries(&self) -> impl Iterator<Item = &PlacementQuery> {
        self.0.iter().filter_map(|slot| match slot {
            Slot::Placements(query) => Some(query),
            _ => None,
        })
    }

    /// The value of each slot for `inputs`.
    pub(crate) fn values<'a, O>(
        &'a self,
        references: &References,
        inputs: &Inputs<'a, O>,
    ) -> SlotValues<'a> {
        let values = self.0.iter().map(|slot| slot.value(references, inputs));
        SlotValues { values: values.collect(), data: inputs.data }
    }

    /// Turns the error from reading a slot with no value into the one that the expression gives as it
    /// is written. Returns any other error as it is.
    pub(crate) fn restore(&self, error: ExecutionError) -> ExecutionError {
        let ExecutionError::UndeclaredReference(variable) = &error else { return error };
        let missing_key = match number(variable).and_then(|number| self.0.get(number)) {
            Some(Slot::Attribute(name)) => name.clone(),
            Some(Slot::Total(_)) => "total".to_owned(),
            Some(Slot::Placements(query)) => query.attribute().unwrap_or_default().to_owned(),
            _ => return error,
        };
        ExecutionError::NoSuchKey(missing_key.into())
    }
}

impl Slot {
    fn value<'a, O>(
        &'a self,
        references: &References,
        inputs: &Inputs<'_, O>,
    ) -> Option<CowVal<'a, 'a>> {
        let value = match self {
            Self::Constant(value) => return Some(CowVal::Borrowed(value.as_ref())),
            Self::AgentText(name) => variables::agent_text(inputs.candidate?.agent, name).into(),
            Self::Attribute(name) => {
                variables::attribute_value(inputs.candidate?.agent.attribute(name)?)
            }
            Self::Free(name) => variables::units(inputs.candidate?.free(name).unwrap_or(0)),
            Self::Total(name) => variables::units(inputs.candidate?.agent.totals()?.get(name)),
            Self::Job(name) => variables::job_field(name, references, inputs, Unset::Kept),
            Self::Placements(query) => query.value(inputs.candidate?)?,
        };
        value.try_into().ok().map(CowVal::Owned)
    }
}

impl VariableResolver for SlotValues<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        if variable == "data" {
            return Some(CowVal::Borrowed(self.data?.value()));
        }
        let value = self.values.get(number(variable)?)?.as_ref()?;
        Some(CowVal::Borrowed(value.as_ref()))
    }
}

/// The number of the slot that `variable` is, if it is one.
pub(crate) fn number(variable: &str) -> Option<usize> {
    variable.strip_prefix('@')?.parse().ok()
}

/// The slot for `node`, if it is a list of literals.
fn constant(node: &IdedExpr) -> Option<Slot> {
    let Expr::List(list) = &node.expr else { return None };
    let is_literal = |element: &IdedExpr| matches!(element.expr, Expr::Literal(_));
    // The interpreter recognises `map` and `filter` by their lists of no elements and of one.
    if list.elements.len() < 2 || !list.elements.iter().all(is_literal) {
        return None;
    }
    let value: Value = Context::empty().resolve(node).ok()?;
    value.try_into().ok().map(Slot::Constant)
}

/// The slot for `node`, if it reads one field of `agent` or `job`.
fn read(node: &IdedExpr, locals: &[String]) -> Option<Slot> {
    // The parser turns `has(a.b)` into a selection that is marked as a test.
    if matches!(&node.expr, Expr::Select(select) if select.test) {
        return None;
    }
    Some(match *path(node)? {
        [root, ..] if locals.iter().any(|local| local == root) => return None,
        ["agent", name @ ("id" | "hostname" | "region" | "zone")] => Slot::AgentText(name.into()),
        ["agent", "attributes", name] => Slot::Attribute(name.into()),
        ["agent", "free", name] => Slot::Free(name.into()),
        ["agent", "total", name] => Slot::Total(name.into()),
        // `job.waited` stays as it is, since the search for when a value expires looks for it.
        ["job", name] if name != "waited" => Slot::Job(name.into()),
        _ => return None,
    })
}
