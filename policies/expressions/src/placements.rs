//! Answering the usual questions about `placements` without a pass over them for each candidate.
//!
//! Four forms, in which `F` is `id`, `hostname`, `region`, `zone` or `attributes.NAME`, are answered by
//! a [`Count`] that the host keeps. So is `size(placements)`.
//!
//! - `placements.exists(p, p.F == agent.F)`
//! - `placements.all(p, p.F != agent.F)`
//! - `size(placements.filter(p, p.F == agent.F))`
//! - `agent.F in placements.map(p, p.F)`
//!
//! A macro whose test has more in it, as in `p.F == agent.F && p.tasks > 1`, still needs the list. It is
//! given only the placements that can pass that comparison.

use std::borrow::Cow;

use cel::common::ast::{ComprehensionExpr, Expr, operators};
use cel::{IdedExpr, Value};
use haggle_sdk::{Agent, Candidate, Count, Field, Interest};

use crate::tree::{children_mut, path};
use crate::variables::placement_value;

/// A use of `placements` that has a [slot](crate::slots).
pub(crate) enum PlacementQuery {
    /// A count, in the form of the expression that it stands for.
    Counted { form: Form, count: Count, attribute: Option<AttributeCounts> },
    /// The placements that have the candidate's value of this field, or that cannot be compared with it.
    Beside(Compared),
}

/// What an expression makes of the placements that have the candidate's value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// Whether any placement has the candidate's value, as in `exists`.
    Exists,
    /// Whether any placement has the candidate's value, as in `in`. It fails if an agent has no value.
    Member,
    /// Whether no placement has the candidate's value, as in `all`.
    NoneExists,
    /// How many placements have the candidate's value. In a [`Comparison`], it stands for any macro that
    /// skips the other placements: `filter`, `map` or `exists_one`.
    Size,
}

/// What tells whether comparing an attribute is an error, as it is if an agent lacks the attribute.
pub(crate) struct AttributeCounts {
    name: String,
    ungrouped: Count,
    elsewhere: Count,
}

/// The field by which a macro compares a placement with the candidate.
pub(crate) enum Compared {
    Id,
    Field(Field),
}

/// A macro over `placements` whose test compares a field of the placement with the candidate's.
struct Comparison {
    form: Form,
    compared: Compared,
    /// Whether the comparison is all of the test.
    is_whole_test: bool,
}

impl PlacementQuery {
    /// The attribute that is compared, if one is.
    pub(crate) fn attribute(&self) -> Option<&str> {
        match self {
            Self::Counted { attribute, .. } => Some(&attribute.as_ref()?.name),
            Self::Beside(_) => None,
        }
    }

    /// The counts that [`Self::value`] reads.
    pub(crate) fn counts(&self) -> Vec<&Count> {
        match self {
            Self::Counted { count, attribute: Some(attribute), .. } => {
                vec![count, &attribute.ungrouped, &attribute.elsewhere]
            }
            Self::Counted { count, attribute: None, .. } => vec![count],
            Self::Beside(_) => Vec::new(),
        }
    }

    /// Adds to `interest` the inputs that [`Self::value`] reads.
    pub(crate) fn add_inputs(&self, interest: Interest) -> Interest {
        let interest = match self {
            Self::Counted { .. } => interest.attributes(self.attribute()),
            Self::Beside(_) => {
                let Interest { parts, attributes, .. } = Interest::WHOLE_AGENT;
                Interest { parts, attributes, ..interest.placements() }
            }
        };
        self.counts().into_iter().fold(interest, Interest::count)
    }

    /// The value for `candidate`, or `None` if the expression reads an attribute that an agent lacks.
    pub(crate) fn value(&self, candidate: &Candidate<'_>) -> Option<Value> {
        match self {
            Self::Counted { form, count, attribute } => {
                counted_value(*form, count, attribute.as_ref(), candidate)
            }
            Self::Beside(compared) => {
                let own = compared.of(candidate.agent);
                let may_match = |agent: &Agent| match (&own, compared.of(agent)) {
                    (Some(own), Some(other)) => *own == other,
                    _ => true,
                };
                let beside = candidate.placements.iter().filter(|placed| may_match(placed.agent));
                Some(beside.map(placement_value).collect::<Vec<_>>().into())
            }
        }
    }

    fn counted(form: Form, compared: Compared) -> Self {
        let Compared::Field(field) = compared else {
            return Self::Counted { form, count: Count::AGENTS, attribute: None };
        };
        let mut attribute = None;
        if let Field::Attribute(name) = &field {
            attribute = Some(AttributeCounts {
                name: name.clone(),
                ungrouped: Count::UNGROUPED.by(&field).exact(),
                elsewhere: Count::ELSEWHERE.by(&field).exact(),
            });
        }
        Self::Counted { form, count: Count::AGENTS.by(&field).exact(), attribute }
    }
}

impl Compared {
    fn of<'a>(&self, agent: &'a Agent) -> Option<Cow<'a, str>> {
        match self {
            Self::Id => Some(agent.id.as_str().into()),
            Self::Field(field) => field.of(agent),
        }
    }
}

/// Calls `replace` with each part of `node` that a [`PlacementQuery`] can stand for. `locals` are the
/// variables that enclosing macros declare.
pub(crate) fn find_queries(
    node: &mut IdedExpr,
    locals: &[String],
    replace: &mut impl FnMut(&mut IdedExpr, PlacementQuery),
) {
    if locals.iter().any(|local| local == "agent" || local == "placements") {
        return;
    }
    if let Some(query) = as_count(node) {
        return replace(node, query);
    }
    if let Expr::Comprehension(comprehension) = &mut node.expr
        && let Some(Comparison { compared, .. }) = comparison(comprehension)
    {
        replace(&mut comprehension.iter_range, PlacementQuery::Beside(compared));
    }
    for (child, declared) in children_mut(node) {
        find_queries(child, &[locals, &declared].concat(), replace);
    }
}

fn counted_value(
    form: Form,
    count: &Count,
    attribute: Option<&AttributeCounts>,
    candidate: &Candidate<'_>,
) -> Option<Value> {
    let agents = candidate.count(count);
    if let Some(AttributeCounts { name, ungrouped, elsewhere }) = attribute {
        let has_task_without = candidate.count(ungrouped) > 0;
        let is_error = match (candidate.agent.attribute(name), form) {
            // In `exists` and `all`, one match overrides the errors of the other placements.
            (Some(_), Form::Exists | Form::NoneExists) => has_task_without && agents == 0,
            (Some(_), Form::Size | Form::Member) => has_task_without,
            (None, Form::Member) => true,
            (None, _) => has_task_without || candidate.count(elsewhere) > 0,
        };
        if is_error {
            return None;
        }
    }
    Some(match form {
        Form::Exists | Form::Member => Value::Bool(agents > 0),
        Form::NoneExists => Value::Bool(agents == 0),
        Form::Size => Value::Int(agents.try_into().unwrap_or(i64::MAX)),
    })
}

/// The count that answers all of `node`, if there is one.
fn as_count(node: &IdedExpr) -> Option<PlacementQuery> {
    if let Some([value, list]) = arguments(node, operators::IN) {
        let Expr::Comprehension(map) = &list.expr else { return None };
        let collected = appended(&map.loop_step).filter(|_| is_over_placements(map))?;
        let compared = same_field(value, collected, &map.iter_var)?;
        let is_of_agent = path(value)?.first() == Some(&"agent");
        return is_of_agent.then(|| PlacementQuery::counted(Form::Member, compared));
    }
    let sized = size_argument(node);
    if sized.is_some_and(is_placements) {
        let count = Count::AGENTS.anywhere();
        return Some(PlacementQuery::Counted { form: Form::Size, count, attribute: None });
    }
    let Expr::Comprehension(comprehension) = &sized.unwrap_or(node).expr else { return None };
    let Comparison { form, compared, is_whole_test } = comparison(comprehension)?;
    let has_counted_form = match sized {
        Some(_) => form == Form::Size && is_filter(comprehension),
        None => form != Form::Size,
    };
    (is_whole_test && has_counted_form).then(|| PlacementQuery::counted(form, compared))
}

/// The comparison that decides which placements can matter to a macro, if it has one.
fn comparison(comprehension: &ComprehensionExpr) -> Option<Comparison> {
    let Expr::Call(step) = &comprehension.loop_step.expr else { return None };
    if !is_over_placements(comprehension) {
        return None;
    }
    // The parser has expanded the macro to a fold, whose step says which macro it was.
    let (form, test, connective, operator) = match (step.func_name.as_str(), step.args.as_slice()) {
        (operators::LOGICAL_OR, [_, test]) => {
            (Form::Exists, test, operators::LOGICAL_AND, operators::EQUALS)
        }
        (operators::LOGICAL_AND, [_, test]) => {
            (Form::NoneExists, test, operators::LOGICAL_OR, operators::NOT_EQUALS)
        }
        (operators::CONDITIONAL, [test, _, _]) => {
            (Form::Size, test, operators::LOGICAL_AND, operators::EQUALS)
        }
        _ => return None,
    };
    let terms = terms(test, connective);
    let compared =
        terms.iter().find_map(|term| compared_field(term, operator, &comprehension.iter_var))?;
    Some(Comparison { form, compared, is_whole_test: terms.len() == 1 })
}

/// The field that `term` compares with `operator`, between the placement `variable` and `agent`.
fn compared_field(term: &IdedExpr, operator: &str, variable: &str) -> Option<Compared> {
    if let Some([negated]) = arguments(term, operators::LOGICAL_NOT) {
        let is_equals = operator == operators::EQUALS;
        let opposite = if is_equals { operators::NOT_EQUALS } else { operators::EQUALS };
        return compared_field(negated, opposite, variable);
    }
    let [left, right] = arguments(term, operator)? else { return None };
    same_field(left, right, variable)
}

/// The field that one side reads of the placement `variable`, and the other of `agent`.
fn same_field(left: &IdedExpr, right: &IdedExpr, variable: &str) -> Option<Compared> {
    let is_test = |side: &IdedExpr| matches!(&side.expr, Expr::Select(select) if select.test);
    if is_test(left) || is_test(right) {
        return None;
    }
    let (left, right) = (path(left)?, path(right)?);
    let ((&left_root, fields), (&right_root, right_fields)) =
        (left.split_first()?, right.split_first()?);
    let roots = [left_root, right_root];
    if fields != right_fields || !roots.contains(&variable) || !roots.contains(&"agent") {
        return None;
    }
    Some(match *fields {
        ["id"] => Compared::Id,
        ["hostname"] => Compared::Field(Field::Hostname),
        ["region"] => Compared::Field(Field::Region),
        ["zone"] => Compared::Field(Field::Zone),
        // A count cannot go by an attribute that has the name of another field, such as `hostname`.
        ["attributes", name] => match Field::try_from(name.to_owned()).ok()? {
            field @ Field::Attribute(_) => Compared::Field(field),
            _ => return None,
        },
        _ => return None,
    })
}

/// The expressions that `connective` joins in `node`, or `node` alone.
fn terms<'a>(node: &'a IdedExpr, connective: &str) -> Vec<&'a IdedExpr> {
    match arguments(node, connective) {
        Some(sides) => sides.iter().flat_map(|side| terms(side, connective)).collect(),
        None => vec![node],
    }
}

/// Whether a macro that skips some placements collects the others as they are.
fn is_filter(comprehension: &ComprehensionExpr) -> bool {
    let Some([_, step, _]) = arguments(&comprehension.loop_step, operators::CONDITIONAL) else {
        return false;
    };
    appended(step).and_then(path).is_some_and(|path| path == [&comprehension.iter_var])
}

/// The item that a macro's `step` appends to its list, if that is what the step does.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::List(list) = &arguments(step, operators::ADD)?.get(1)?.expr else { return None };
    list.elements.first()
}

/// Whether a macro goes over `placements`, and leaves the variable `agent` in view.
fn is_over_placements(comprehension: &ComprehensionExpr) -> bool {
    is_placements(&comprehension.iter_range) && comprehension.iter_var != "agent"
}

/// The `x` of `size(x)` or `x.size()`.
fn size_argument(node: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::Call(call) = &node.expr else { return None };
    match (call.func_name.as_str(), call.target.as_deref(), call.args.as_slice()) {
        ("size", Some(argument), []) | ("size", None, [argument]) => Some(argument),
        _ => None,
    }
}

/// The arguments of `node`, if it is a call of `operator`.
fn arguments<'a>(node: &'a IdedExpr, operator: &str) -> Option<&'a [IdedExpr]> {
    match &node.expr {
        Expr::Call(call) if call.func_name == operator => Some(&call.args),
        _ => None,
    }
}

fn is_placements(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == "placements")
}
