//! Making tests for a field's presence work, such as `has(agent.zone)` and `"gpus" in agent.free`.
//!
//! Reading an amount that an offer lacks gives 0, and reading a zone that is not set gives "". A
//! CEL map cannot give a value for a key that it does not have, so `agent` and `job` have every
//! key, and a test for presence on them would always be true. This module rewrites such tests to
//! use a second variable, which is a copy of `agent` or `job` without the fields that are not set.

use cel::IdedExpr;
use cel::common::ast::{Expr, operators};

use crate::tree::{children_mut, path};

/// The variable that is `agent` without its unset fields. No expression can spell this name.
pub(crate) const SET_AGENT: &str = "@agent";
/// The variable that is `job` without its unset fields. No expression can spell this name.
pub(crate) const SET_JOB: &str = "@job";

/// Rewrites each test for presence in `node` to use [`SET_AGENT`] or [`SET_JOB`]. Taking a map's size
/// or iterating over its keys counts as such a test.
///
/// `locals` are the variables that enclosing macros declare, which may shadow `agent` or `job`.
pub(crate) fn redirect(node: &mut IdedExpr, locals: &[String]) {
    let tested_map = match &mut node.expr {
        // The parser turns `has(a.b)` into a selection that is marked as a test.
        Expr::Select(select) if select.test => Some(&mut *select.operand),
        Expr::Call(call) if call.func_name == operators::IN || call.func_name == "size" => {
            call.target.as_deref_mut().or(call.args.last_mut())
        }
        Expr::Comprehension(comprehension) => Some(&mut comprehension.iter_range),
        _ => None,
    };
    if let Some(map) = tested_map {
        redirect_map(map, locals);
    }
    for (child, declared) in children_mut(node) {
        redirect(child, &[locals, &declared].concat());
    }
}

/// If `map` is `agent`, `job` or one of their maps of amounts, rewrites it to use [`SET_AGENT`] or
/// [`SET_JOB`].
fn redirect_map(map: &mut IdedExpr, locals: &[String]) {
    let variable = match path(map).as_deref() {
        Some([root, ..]) if locals.iter().any(|local| local == root) => return,
        Some(["agent"] | ["agent", "free" | "total"]) => SET_AGENT,
        Some(["job"] | ["job", "max"]) => SET_JOB,
        _ => return,
    };
    rename_root(map, variable);
}

/// Replaces the variable at the start of a path, such as the `agent` in `agent["free"]`.
fn rename_root(node: &mut IdedExpr, variable: &str) {
    match &mut node.expr {
        Expr::Ident(name) => variable.clone_into(name),
        Expr::Select(select) => rename_root(&mut select.operand, variable),
        Expr::Call(index) => {
            if let Some(operand) = index.args.first_mut() {
                rename_root(operand, variable);
            }
        }
        _ => {}
    }
}
