//! Matching a Java pattern against all of a value, as `String.matches` does.
//!
//! Rust's small regex engines have no look-around and no possessive quantifiers, and Marathon's
//! users write both. So this module compiles a pattern to a list of instructions, and runs them
//! with backtracking, in Java's order. It tries each choice at each position only once, so that
//! `(a+)+b` does not take exponential time.

use std::rc::Rc;

use crate::class::{Class, is_word};
use crate::syntax::{self, Anchor, Bounds, Greed, Group, Node};

/// The most nodes that a pattern may have, once counted repeats such as `a{3}` are written out.
const MAX_NODES: usize = 200_000;

/// A compiled pattern.
#[derive(Default)]
pub(crate) struct Pattern {
    instructions: Vec<Instruction>,
    /// The number of [`Instruction::Choice`]s in `instructions`.
    choices: usize,
}

/// One step of a compiled pattern. A match succeeds when it runs past the last instruction.
enum Instruction {
    /// Consumes one character of the class, or fails.
    Character(Rc<Class>),
    /// Fails unless the current position is of this kind.
    Anchor(Anchor),
    /// Continues at the instruction `first`, and if that fails, at `second`. `number` counts the
    /// pattern's choices from 0.
    Choice { number: usize, first: usize, second: usize },
    /// Continues at the instruction with this index.
    Jump(usize),
    /// Matches an atomic group or a look-around, as a pattern of its own.
    Group(Group, Pattern),
}

impl Pattern {
    /// Compiles a pattern in Java's syntax.
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let mut nodes_left = MAX_NODES;
        let mut pattern = Self::default();
        pattern.append(&syntax::parse(source)?, &mut nodes_left)?;
        Ok(pattern)
    }

    /// Whether the pattern matches all of `value`.
    pub(crate) fn matches(&self, value: &str) -> bool {
        let text: Vec<char> = value.chars().collect();
        self.find_end(&text, 0, Some(text.len())).is_some()
    }

    /// Appends the instructions for `node`. Fails once `nodes_left` is used up.
    fn append(&mut self, node: &Node, nodes_left: &mut usize) -> Result<(), String> {
        *nodes_left = nodes_left.checked_sub(1).ok_or("it is too large")?;
        match node {
            Node::Character(class) => self.instructions.push(Instruction::Character(class.clone())),
            Node::Anchor(anchor) => self.instructions.push(Instruction::Anchor(*anchor)),
            Node::Sequence(nodes) => {
                for node in nodes {
                    self.append(node, nodes_left)?;
                }
            }
            Node::Alternatives(nodes) => self.append_alternatives(nodes, nodes_left)?,
            Node::Repeat { node, bounds: Bounds { min, max }, greed } => {
                for _ in 0..*min {
                    self.append(node, nodes_left)?;
                }
                self.append_optional(node, max.map(|max| max - min), *greed, nodes_left)?;
            }
            Node::Group(group, node) => {
                let mut inner = Self::default();
                inner.append(node, nodes_left)?;
                self.instructions.push(Instruction::Group(*group, inner));
            }
        }
        Ok(())
    }

    /// Appends instructions that try each of `nodes` in turn.
    fn append_alternatives(
        &mut self,
        nodes: &[Node],
        nodes_left: &mut usize,
    ) -> Result<(), String> {
        let Some((last, others)) = nodes.split_last() else { return Ok(()) };
        let mut exits = Vec::new();
        for node in others {
            let choice = self.placeholder();
            self.append(node, nodes_left)?;
            exits.push(self.placeholder());
            self.set_choice(choice, Greed::Greedy);
        }
        self.append(last, nodes_left)?;
        for exit in exits {
            self.fill_placeholder(exit, Instruction::Jump(self.instructions.len()));
        }
        Ok(())
    }

    /// Appends up to `count` repeats of `node`, or any number for `None`.
    fn append_optional(
        &mut self,
        node: &Node,
        count: Option<u32>,
        greed: Greed,
        nodes_left: &mut usize,
    ) -> Result<(), String> {
        let mut choices = Vec::new();
        for _ in 0..count.unwrap_or(1) {
            let choice = self.placeholder();
            self.append(node, nodes_left)?;
            if count.is_none() {
                self.instructions.push(Instruction::Jump(choice));
            }
            choices.push(choice);
        }
        for choice in choices {
            self.set_choice(choice, greed);
        }
        Ok(())
    }

    /// Appends a placeholder for an instruction whose target is not yet known. Returns its index.
    fn placeholder(&mut self) -> usize {
        self.instructions.push(Instruction::Jump(0));
        self.instructions.len() - 1
    }

    /// Turns the placeholder at `index` into a choice between running the instructions that follow
    /// it and skipping them all. A greedy choice tries running them first.
    fn set_choice(&mut self, index: usize, greed: Greed) {
        let enter = index + 1;
        let skip = self.instructions.len();
        let (first, second) = match greed {
            Greed::Greedy => (enter, skip),
            Greed::Lazy => (skip, enter),
        };
        self.fill_placeholder(index, Instruction::Choice { number: self.choices, first, second });
        self.choices += 1;
    }

    fn fill_placeholder(&mut self, index: usize, instruction: Instruction) {
        if let Some(placeholder) = self.instructions.get_mut(index) {
            *placeholder = instruction;
        }
    }

    /// Matches the pattern at `start`, and returns where the first match ends. If `required_end` is
    /// given, only a match that ends there counts.
    fn find_end(&self, text: &[char], start: usize, required_end: Option<usize>) -> Option<usize> {
        // Whether each choice has been tried at each position. A second try cannot fare better.
        let mut tried = vec![false; self.choices * (text.len() + 1)];
        // The backtracking stack: instructions to resume at, each with its position in the text.
        let mut pending = vec![(0, start)];
        while let Some((mut index, mut position)) = pending.pop() {
            // Follow one path through the pattern. A `break` means that the path has failed.
            loop {
                let Some(instruction) = self.instructions.get(index) else {
                    if required_end.is_none_or(|end| end == position) {
                        return Some(position);
                    }
                    break;
                };
                index += 1;
                match instruction {
                    Instruction::Character(class) => match text.get(position) {
                        Some(&c) if class.contains(c) => position += 1,
                        _ => break,
                    },
                    Instruction::Anchor(anchor) if is_at(*anchor, text, position) => {}
                    Instruction::Anchor(_) => break,
                    Instruction::Choice { number, first, second } => {
                        let was_tried = tried.get_mut(position * self.choices + number)?;
                        if std::mem::replace(was_tried, true) {
                            break;
                        }
                        pending.push((*second, position));
                        index = *first;
                    }
                    Instruction::Jump(target) => index = *target,
                    Instruction::Group(group, inner) => {
                        match inner.match_as(*group, text, position) {
                            Some(end) => position = end,
                            None => break,
                        }
                    }
                }
            }
        }
        None
    }

    /// Matches this pattern as the contents of a `group` at `position`, and returns the position
    /// after the group. A look-around consumes nothing, so it returns `position` if it holds.
    fn match_as(&self, group: Group, text: &[char], position: usize) -> Option<usize> {
        let holds = match group {
            Group::Atomic => return self.find_end(text, position, None),
            Group::Ahead { negated } => self.find_end(text, position, None).is_some() != negated,
            Group::Behind { negated } => {
                let ends_here = |start| self.find_end(text, start, Some(position)).is_some();
                (0..=position).rev().any(ends_here) != negated
            }
        };
        holds.then_some(position)
    }
}

/// Whether `position` in `text` is of the kind that `anchor` requires.
fn is_at(anchor: Anchor, text: &[char], position: usize) -> bool {
    match anchor {
        Anchor::Start => position == 0,
        Anchor::End => position == text.len(),
        Anchor::WordBoundary { negated } => {
            let is_word_at = |index: usize| text.get(index).is_some_and(|&c| is_word(c));
            let after_word = position.checked_sub(1).is_some_and(is_word_at);
            (after_word != is_word_at(position)) != negated
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is a pattern, a value that it matches in Java 17, and a value that it does not.
    const CASES: [(&str, &str, &str); 26] = [
        (r"rack-[1-3]", "rack-2", "rack-21"),
        (r"a|bc|", "bc", "abc"),
        (r"\p{Alpha}+\p{Digit}{2,3}", "web01", "web1"),
        (r"\P{Lower}\pL\p{javaLowerCase}", "Aéé", "aéé"),
        (r"\Q10.0.\E\d+", "10.0.7", "10x0.7"),
        (r"\Qa.b", "a.b", "axb"),
        (r"[\Qa-z\E]", "-", "b"),
        (r"\\Qa", r"\Qa", "a"),
        (r"a*+b|x*+x", "aab", "xx"),
        (r"\d{1,3}+\d", "1234", "123"),
        (r"a?+a", "aa", "a"),
        (r"(?>a|ab)c", "ac", "abc"),
        (r"(?>a+?)a", "aa", "aaa"),
        (r"(?!gpu).*", "cpu1", "gpu1"),
        (r"^((?!test).)*$", "prod-1", "a-test-1"),
        (r"(?=.*\d).+(?<!-old)", "n1-new", "n1-old"),
        (r"[a-z&&[^aeiou]]+", "xyz", "xaz"),
        (r"[a-c[x-z]]+", "az", "am"),
        (r"[]\w-]+", "]a-", "a."),
        (r"(?i)web[^a]", "WEBb", "WEBA"),
        (r"(?i:a)b", "Ab", "AB"),
        (r"((?i)a)b", "Ab", "AB"),
        (r"(?x) a b # c", "ab", "a b"),
        (r"(?<n>\x41)\u0042\0103\<", "ABC<", "ABC"),
        (r".*\bdb\b.*", "a-db-1", "adb-1"),
        (r"\A(a*)*\h?b\z", "aa b", "aa"),
    ];

    #[test]
    fn patterns_match_what_they_match_in_java() {
        for (source, matching, other) in CASES {
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.matches(matching), "{source} on {matching}");
            assert!(!pattern.matches(other), "{source} on {other}");
        }
    }

    #[test]
    fn nested_repeats_do_not_take_exponential_time() {
        assert!(!Pattern::new("([a-z]+-?)+x").unwrap().matches(&"a".repeat(250)));
    }

    #[test]
    fn what_is_not_supported_is_named() {
        let cases = [
            (r"(a)\1", "backreference"),
            (r"\p{InGreek}", r"`\p{InGreek}`"),
            (r"\R", r"`\R`"),
            ("(?U)a", "`(?U`"),
            ("*.example.com", "any text is `.*`"),
            ("a{2}{3}", "`{` has nothing to repeat"),
            ("a{3,2}", "write a count"),
            ("[b-a]", "the range from `b`"),
            ("[a", "has no `]`"),
            ("a)|(b", "has no `(`"),
            ("((){9999}){9999}", "too large"),
            (&"(".repeat(1000), "nests over 50 deep"),
        ];
        for (source, words) in cases {
            let error = Pattern::new(source).err().unwrap();
            assert!(error.contains(words), "{source}: {error}");
        }
    }
}
