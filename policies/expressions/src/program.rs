//! Compiling an expression, with the line and column of any mistake in it, and running it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use cel::parser::PrattParser;
use cel::{ExecutionError, IdedExpr, Value};
use haggle_sdk::{Interest, Timed};

use crate::expiry::Expiry;
use crate::functions::ROOT_CONTEXT;
use crate::references::{Mistake, References};
use crate::slots::{Slot, Slots};
use crate::tree::mentions;
use crate::variables::{self, Inputs, VARIABLES};
use crate::{placements, presence};

/// The longest expression, in bytes.
const MAX_LENGTH: usize = 4096;

thread_local! {
    /// The programs compiled so far, by their source. Many jobs have the same expression.
    static PROGRAMS: RefCell<BTreeMap<String, Rc<Program>>> = RefCell::default();
}

/// A compiled expression.
pub(crate) struct Program {
    pub(crate) source: String,
    pub(crate) references: References,
    pub(crate) slots: Slots,
    tree: IdedExpr,
    expiry: Expiry,
    /// Those of [`VARIABLES`] that `tree` still mentions, once it has its slots.
    variables: Vec<&'static str>,
}

impl Program {
    /// Compiles `source`, or returns the program that was compiled from it before.
    pub(crate) fn cached(source: String) -> Result<Rc<Self>, String> {
        PROGRAMS.with_borrow_mut(|programs| {
            if let Some(program) = programs.get(&source) {
                return Ok(program.clone());
            }
            let program = Rc::new(Self::compile(&source)?);
            programs.insert(source, program.clone());
            Ok(program)
        })
    }

    /// Evaluates the expression, and says when its value may change.
    pub(crate) fn run<O>(&self, inputs: &Inputs<'_, O>) -> Timed<Result<Value, ExecutionError>> {
        ROOT_CONTEXT.with(|root| {
            let slot_values = self.slots.values(&self.references, inputs);
            let mut context = root.new_inner_scope();
            context.set_variable_resolver(&slot_values);
            for &variable in &self.variables {
                if let Some(value) = variables::value(variable, &self.references, inputs) {
                    context.add_variable_from_value(variable, value);
                }
            }
            let value = context.resolve(&self.tree).map_err(|error| self.slots.restore(error));
            match self.expiry.next(&context, inputs) {
                Some(time) => Timed::until(value, time),
                None => Timed::always(value),
            }
        })
    }

    /// Adds to `interest` the inputs that the expression reads.
    pub(crate) fn add_inputs(&self, interest: Interest) -> Interest {
        let interest = self.references.add_to(interest);
        self.slots.placement_queries().fold(interest, |interest, query| query.add_inputs(interest))
    }

    fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err("it is over the limit of 4 KiB".to_owned());
        }
        let mut tree = parse(source)?;
        let mut slots = Slots::default();
        placements::find_queries(&mut tree, &[], &mut |node, query| {
            slots.replace(node, Slot::Placements(query));
        });
        let references = References::of(&tree).map_err(|mistake| describe(&mistake, source))?;
        presence::redirect(&mut tree, &[]);
        slots.replace_reads(&mut tree, &[]);
        let variables = VARIABLES.into_iter().filter(|name| mentions(&tree, name)).collect();
        let expiry = Expiry::of(&tree);
        Ok(Self { source: source.to_owned(), references, slots, tree, expiry, variables })
    }
}

/// Parses `source`, and reports only the first syntax error.
fn parse(source: &str) -> Result<IdedExpr, String> {
    PrattParser::new().parse(source).map_err(|errors| {
        let Some(error) = errors.errors.first() else { return errors.to_string() };
        let (line, column) = error.pos;
        format!("at {line}:{column}: {}", error.msg)
    })
}

/// Formats a mistake with its line and column. The parsed tree has no positions, so they are found
/// by searching `source` for the word at fault.
fn describe(mistake: &Mistake, source: &str) -> String {
    let before = text_before(source, &mistake.word);
    let line = before.matches('\n').count() + 1;
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    format!("at {line}:{column}: {}", mistake.message)
}

/// The part of `source` before the first occurrence of `word` as a whole word. An occurrence inside
/// quotes is used only if there is none outside. Returns `""` if there is no occurrence at all.
fn text_before<'a>(source: &'a str, word: &str) -> &'a str {
    let is_name_character = |c: char| c.is_alphanumeric() || c == '_';
    let mut first_quoted = None;
    for (start, _) in source.match_indices(word) {
        let (before, rest) = source.split_at(start);
        let after = rest.strip_prefix(word).unwrap_or_default();
        let name_goes_on = !word.ends_with('(') && after.starts_with(is_name_character);
        if before.ends_with(is_name_character) || name_goes_on {
            continue;
        }
        let is_quoted = before.matches(['\'', '"']).count() % 2 == 1;
        if !is_quoted {
            return before;
        }
        first_quoted.get_or_insert(before);
    }
    first_quoted.unwrap_or_default()
}
