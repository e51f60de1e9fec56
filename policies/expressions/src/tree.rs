//! Walking a parsed expression, and recognising variable paths and string literals in it.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

/// The names in a chain of field accesses on a variable: `a.b["c"]` gives `["a", "b", "c"]`.
/// Returns `None` for any other kind of expression.
pub(crate) fn path(node: &IdedExpr) -> Option<Vec<&str>> {
    let (parent, name) = match &node.expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if call.func_name == operators::INDEX => {
            (call.args.first()?, string_literal(call.args.get(1)?)?)
        }
        _ => return None,
    };
    let mut names = path(parent)?;
    names.push(name);
    Some(names)
}

/// The text of `node`, if it is a string literal.
pub(crate) fn string_literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The expressions directly inside `node`.
pub(crate) fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(comprehension) => vec![
            &comprehension.iter_range,
            &comprehension.accu_init,
            &comprehension.loop_cond,
            &comprehension.loop_step,
            &comprehension.result,
        ],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let mut children = Vec::new();
            for entry in &map.entries {
                if let EntryExpr::MapEntry(entry) = &entry.expr {
                    children.extend([&entry.key, &entry.value]);
                }
            }
            children
        }
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

/// The expressions directly inside `node`, each with the variables that `node` declares for it.
pub(crate) fn children_mut(node: &mut IdedExpr) -> Vec<(&mut IdedExpr, Vec<String>)> {
    let children: Vec<&mut IdedExpr> = match &mut node.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        // A macro's other parts are the parser's own, and read only its accumulator.
        Expr::Comprehension(comprehension) => {
            let mut declared = vec![comprehension.iter_var.clone()];
            declared.extend(comprehension.iter_var2.clone());
            let range = (&mut comprehension.iter_range, Vec::new());
            return vec![range, (&mut comprehension.loop_step, declared)];
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let mut children = Vec::new();
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    children.extend([&mut entry.key, &mut entry.value]);
                }
            }
            children
        }
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    };
    children.into_iter().map(|child| (child, Vec::new())).collect()
}

/// Whether `node` has a variable with this name anywhere in it.
pub(crate) fn mentions(node: &IdedExpr, variable: &str) -> bool {
    match &node.expr {
        Expr::Ident(name) => name == variable,
        _ => children(node).into_iter().any(|child| mentions(child, variable)),
    }
}
