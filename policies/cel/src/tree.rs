//! Recognising variable paths and string literals in a parsed expression.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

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
