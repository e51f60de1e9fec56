//! Matching a Java pattern against all of a value, as `String.matches` does.
//!
//! Rust's small regex engines have no look-around and no possessive quantifiers, and Marathon's users
//! write both. This one backtracks in Java's order, but tries each choice at each position only
//! once, so `(a+)+b` does not take exponential time.

use std::rc::Rc;

use crate::class::{Class, is_word};
use crate::syntax::{
    Anchor, Group, Node, {self},
};

/// The most parts in a pattern, once its counted repeats are written out.
const MAX_PARTS: usize = 200_000;

/// A compiled pattern.
#[derive(Default)]
pub(crate) struct Pattern {
    steps: Vec<Step>,
    /// How many of the steps are choices.
    choices: usize,
}

enum Step {
    Character(Rc<Class>),
    Anchor(Anchor),
    /// Go on at `first`, and if that fails, at `second`. Choices are numbered from 0.
    Choice {
        number: usize,
        first: usize,
        second: usize,
    },
    Jump(usize),
    Group(Group, Pattern),
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let mut parts_left = MAX_PARTS;
        let mut pattern = Self::default();
        pattern.append(&syntax::parse(source)?, &mut parts_left)?;
        Ok(pattern)
    }

    /// Whether it matches all of `value`.
    pub(crate) fn matches(&self, value: &str) -> bool {
        let text: Vec<char> = value.chars().collect();
        self.find_end(&text, 0, Some(text.len())).is_some()
    }

    fn append(&mut self, node: &Node, parts_left: &mut usize) -> Result<(), String> {
        *parts_left = parts_left.checked_sub(1).ok_or("it is too large")?;
        match node {
            Node::Character(class) => self.steps.push(Step::Character(class.clone())),
            Node::Anchor(anchor) => self.steps.push(Step::Anchor(*anchor)),
            Node::Sequence(nodes) => {
                for node in nodes {
                    self.append(node, parts_left)?;
                }
            }
            Node::Alternatives(nodes) => self.append_alternatives(nodes, parts_left)?,
            Node::Repeat { node, min, max, lazy } => {
                for _ in 0..*min {
                    self.append(node, parts_left)?;
                }
                self.append_optional(node, max.map(|max| max - min), *lazy, parts_left)?;
            }
            Node::Group(group, node) => {
                let mut inner = Self::default();
                inner.append(node, parts_left)?;
                self.steps.push(Step::Group(*group, inner));
            }
        }
        Ok(())
    }

    fn append_alternatives(
        &mut self,
        nodes: &[Node],
        parts_left: &mut usize,
    ) -> Result<(), String> {
        let Some((last, others)) = nodes.split_last() else { return Ok(()) };
        let mut exits = Vec::new();
        for node in others {
            let choice = self.reserve_step();
            self.append(node, parts_left)?;
            exits.push(self.reserve_step());
            self.set_choice(choice, false);
        }
        self.append(last, parts_left)?;
        for exit in exits {
            self.set_step(exit, Step::Jump(self.steps.len()));
        }
        Ok(())
    }

    /// Appends up to `count` repeats of `node`, or any number for `None`.
    fn append_optional(
        &mut self,
        node: &Node,
        count: Option<u32>,
        lazy: bool,
        parts_left: &mut usize,
    ) -> Result<(), String> {
        let mut choices = Vec::new();
        for _ in 0..count.unwrap_or(1) {
            let choice = self.reserve_step();
            self.append(node, parts_left)?;
            if count.is_none() {
                self.steps.push(Step::Jump(choice));
            }
            choices.push(choice);
        }
        for choice in choices {
            self.set_choice(choice, lazy);
        }
        Ok(())
    }

    /// Makes room for a step whose target is not known yet.
    fn reserve_step(&mut self) -> usize {
        self.steps.push(Step::Jump(0));
        self.steps.len() - 1
    }

    /// Makes the step at `index` a choice between the steps that follow it and skipping them all.
    fn set_choice(&mut self, index: usize, skip_first: bool) {
        let (enter, skip) = (index + 1, self.steps.len());
        let (first, second) = if skip_first { (skip, enter) } else { (enter, skip) };
        self.set_step(index, Step::Choice { number: self.choices, first, second });
        self.choices += 1;
    }

    fn set_step(&mut self, index: usize, step: Step) {
        if let Some(reserved) = self.steps.get_mut(index) {
            *reserved = step;
        }
    }

    /// Where the first match from `start` ends. With `required_end`, only such a match counts.
    fn find_end(&self, text: &[char], start: usize, required_end: Option<usize>) -> Option<usize> {
        let mut tried = vec![false; self.choices * (text.len() + 1)];
        let mut pending = vec![(0, start)];
        while let Some((mut index, mut position)) = pending.pop() {
            loop {
                let Some(step) = self.steps.get(index) else {
                    if required_end.is_none_or(|end| end == position) {
                        return Some(position);
                    }
                    break;
                };
                index += 1;
                match step {
                    Step::Character(class) => match text.get(position) {
                        Some(&c) if class.contains(c) => position += 1,
                        _ => break,
                    },
                    Step::Anchor(anchor) if is_at(*anchor, text, position) => {}
                    Step::Anchor(_) => break,
                    Step::Choice { number, first, second } => {
                        let was_tried = tried.get_mut(position * self.choices + number)?;
                        if std::mem::replace(was_tried, true) {
                            break;
                        }
                        pending.push((*second, position));
                        index = *first;
                    }
                    Step::Jump(target) => index = *target,
                    Step::Group(group, inner) => match inner.match_as(*group, text, position) {
                        Some(end) => position = end,
                        None => break,
                    },
                }
            }
        }
        None
    }

    /// The position after this pattern as a `group` at `position`, if it holds there.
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

    /// Each pattern, a value that it matches in Java 17, and one that it does not.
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
