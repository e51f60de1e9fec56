//! A recursive-descent parser for the syntax of `java.util.regex.Pattern`. An unsupported construct
//! is refused with an error that names it.
//!
//! Hostnames and attributes are single lines, so the flags about line breaks change nothing.

use std::rc::Rc;

use crate::class::Class;

/// How deep groups and classes may nest.
const MAX_DEPTH: u32 = 50;

/// A node in the syntax tree of a pattern.
pub(crate) enum Node {
    /// One character of the class.
    Character(Rc<Class>),
    Anchor(Anchor),
    Sequence(Vec<Self>),
    Alternatives(Vec<Self>),
    Repeat {
        node: Box<Self>,
        bounds: Bounds,
        greed: Greed,
    },
    /// An atomic group or a look-around. Plain parentheses have no node of their own.
    Group(Group, Box<Self>),
}

/// How many times a node may repeat.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) min: u32,
    /// `None` for no limit.
    pub(crate) max: Option<u32>,
}

/// Whether a repeat first tries as many repetitions as it can, or as few.
#[derive(Clone, Copy)]
pub(crate) enum Greed {
    Greedy,
    Lazy,
}

/// A test of the current position that consumes no text, such as `^`, `$` or `\b`.
#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    End,
    WordBoundary { negated: bool },
}

/// A group that is matched on its own. Backtracking never re-enters it to try another way.
#[derive(Clone, Copy)]
pub(crate) enum Group {
    /// `(?>...)`, or a possessive quantifier such as `a*+`.
    Atomic,
    /// `(?=...)`, or `(?!...)` if negated.
    Ahead { negated: bool },
    /// `(?<=...)`, or `(?<!...)` if negated.
    Behind { negated: bool },
}

/// The meaning of an escape that stands for characters, rather than for a position.
enum Escape {
    Literal(char),
    Class(Class),
}

/// The inline flags that are in force.
#[derive(Clone, Copy, Default)]
struct Flags {
    /// `(?i)`: ignore case.
    any_case: bool,
    /// `(?u)`: `any_case` also applies to letters outside ASCII.
    unicode_case: bool,
    /// `(?x)`: ignore whitespace and `#` comments.
    comments: bool,
}

struct Parser<'a> {
    /// The input that has not been consumed yet.
    rest: &'a str,
    flags: Flags,
    /// How many groups and classes are open.
    depth: u32,
}

/// Parses a whole pattern.
pub(crate) fn parse(pattern: &str) -> Result<Node, String> {
    let unquoted = unquote(pattern);
    let mut parser = Parser { rest: &unquoted, flags: Flags::default(), depth: 0 };
    let node = parser.alternatives()?;
    if parser.rest.is_empty() { Ok(node) } else { Err("a `)` has no `(`".to_owned()) }
}

/// Replaces each `\Q...\E` with escapes of the characters in it.
fn unquote(pattern: &str) -> String {
    let mut unquoted = String::new();
    let mut rest = pattern;
    while let Some((before, escaped)) = rest.split_once('\\') {
        unquoted.push_str(before);
        let mut characters = escaped.chars();
        let letter = characters.next();
        rest = characters.as_str();
        if letter == Some('Q') {
            let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
            unquoted.extend(quoted.chars().map(|c| format!("\\x{{{:x}}}", u32::from(c))));
            rest = after;
        } else {
            unquoted.push('\\');
            if let Some(letter) = letter {
                unquoted.push(letter);
            }
        }
    }
    unquoted + rest
}

impl<'a> Parser<'a> {
    /// Parses sequences that are separated by `|`.
    fn alternatives(&mut self) -> Result<Node, String> {
        let mut alternatives = vec![self.sequence()?];
        while self.eat("|") {
            alternatives.push(self.sequence()?);
        }
        Ok(Node::Alternatives(alternatives))
    }

    /// Parses atoms and their quantifiers, up to a `|`, a `)` or the end of the pattern.
    fn sequence(&mut self) -> Result<Node, String> {
        let mut nodes = Vec::new();
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::Sequence(nodes));
            }
            if let Some(atom) = self.atom()? {
                nodes.push(self.quantified(atom)?);
            }
        }
    }

    /// Parses one character, class, anchor or group. Returns `None` for a group that only sets
    /// flags, such as `(?i)`.
    fn atom(&mut self) -> Result<Option<Node>, String> {
        let class = match self.next().unwrap_or_default() {
            '(' => return self.nested(Self::group),
            '^' => return Ok(Some(Node::Anchor(Anchor::Start))),
            '$' => return Ok(Some(Node::Anchor(Anchor::End))),
            '\\' if let Some(anchor) = self.anchor() => return Ok(Some(Node::Anchor(anchor))),
            '\\' => match self.escape()? {
                Escape::Literal(c) => self.range(c, c),
                Escape::Class(class) => class,
            },
            '[' => self.nested(Self::class)?,
            '.' => Class::Range('\0', char::MAX),
            '*' => return Err("a `*` has nothing to repeat; any text is `.*`".to_owned()),
            c @ ('+' | '?' | '{') => return Err(format!("a `{c}` has nothing to repeat")),
            c => self.range(c, c),
        };
        Ok(Some(Node::Character(Rc::new(class))))
    }

    /// Parses the quantifier after `node`, if there is one, and applies it to `node`.
    fn quantified(&mut self, node: Node) -> Result<Node, String> {
        self.skip_comments();
        let bounds = if self.eat("*") {
            Bounds { min: 0, max: None }
        } else if self.eat("+") {
            Bounds { min: 1, max: None }
        } else if self.eat("?") {
            Bounds { min: 0, max: Some(1) }
        } else if self.eat("{") {
            self.bounds().ok_or("write a count as in `{2}`, `{2,}` or `{2,5}`")?
        } else {
            return Ok(node);
        };
        self.skip_comments();
        let node = Box::new(node);
        if self.eat("?") {
            return Ok(Node::Repeat { node, bounds, greed: Greed::Lazy });
        }
        let repeat = Node::Repeat { node, bounds, greed: Greed::Greedy };
        let is_possessive = self.eat("+");
        Ok(if is_possessive { Node::Group(Group::Atomic, Box::new(repeat)) } else { repeat })
    }

    /// Parses the rest of a count such as `{2,5}`, after its `{`. Returns `None` if it is
    /// malformed.
    fn bounds(&mut self) -> Option<Bounds> {
        let count = self.until('}')?;
        let (min, max) = count.split_once(',').unwrap_or((count, count));
        let min = min.trim().parse().ok()?;
        if max.is_empty() {
            return Some(Bounds { min, max: None });
        }
        let max = max.trim().parse().ok()?;
        (min <= max).then_some(Bounds { min, max: Some(max) })
    }

    /// Parses the rest of a group, after its `(`. Returns `None` for a group that only sets flags,
    /// which then stay in force to the end of the enclosing group.
    fn group(&mut self) -> Result<Option<Node>, String> {
        let outer_flags = self.flags;
        let mut group = None;
        if self.eat("?>") {
            group = Some(Group::Atomic);
        } else if self.eat("?=") {
            group = Some(Group::Ahead { negated: false });
        } else if self.eat("?!") {
            group = Some(Group::Ahead { negated: true });
        } else if self.eat("?<=") {
            group = Some(Group::Behind { negated: false });
        } else if self.eat("?<!") {
            group = Some(Group::Behind { negated: true });
        } else if self.eat("?<") || self.eat("?P<") {
            self.until('>').ok_or("a group's name has no `>`")?;
        } else if self.eat("?") {
            self.set_flags()?;
            if self.eat(")") {
                return Ok(None);
            }
            self.eat(":");
        }
        let node = self.alternatives()?;
        if !self.eat(")") {
            return Err("a `(` has no `)`".to_owned());
        }
        self.flags = outer_flags;
        Ok(Some(match group {
            Some(group) => Node::Group(group, Box::new(node)),
            None => node,
        }))
    }

    /// Parses and applies inline flags such as `i-x`, up to a `:` or a `)`.
    fn set_flags(&mut self) -> Result<(), String> {
        let mut on = true;
        while !self.rest.starts_with([':', ')']) {
            match self.next().ok_or("a `(` has no `)`")? {
                '-' => on = false,
                'i' => self.flags.any_case = on,
                'u' => self.flags.unicode_case = on,
                'x' => self.flags.comments = on,
                'd' | 'm' | 's' => {}
                other => return Err(format!("the flag or group `(?{other}` is not supported")),
            }
        }
        Ok(())
    }

    /// Parses the rest of a character class, after its `[`.
    fn class(&mut self) -> Result<Class, String> {
        let negated = self.eat("^");
        // The class is the intersection of its `&&` operands. Each operand is a union of members.
        let mut operands = Vec::new();
        let mut members = Vec::new();
        loop {
            self.skip_comments();
            // At the very start, a `]` is a member.
            let is_end = (!members.is_empty() || !operands.is_empty()) && self.eat("]");
            if is_end || self.eat("&&") {
                if members.is_empty() {
                    return Err("a `&&` needs a class on each side".to_owned());
                }
                operands.push(Class::Union(std::mem::take(&mut members)));
                if is_end {
                    return Ok(Class::Intersection(operands).negated_if(negated));
                }
            } else if let Some(class) = self.posix_class() {
                members.push(class);
            } else if self.eat("[") {
                members.push(self.nested(Self::class)?);
            } else {
                members.push(self.class_member()?);
            }
        }
    }

    /// Parses one member of a class: a character, a range of characters, or an escape.
    fn class_member(&mut self) -> Result<Class, String> {
        let first = match self.class_character()? {
            Escape::Literal(first) => first,
            Escape::Class(class) => return Ok(class),
        };
        if self.rest.starts_with("-]") || self.rest.starts_with("-[") || !self.eat("-") {
            return Ok(self.range(first, first));
        }
        match self.class_character()? {
            Escape::Literal(last) if first <= last => Ok(self.range(first, last)),
            _ => Err(format!("the range from `{first}` does not end in a later character")),
        }
    }

    /// Parses one character or escape inside a class.
    fn class_character(&mut self) -> Result<Escape, String> {
        match self.next().ok_or("a `[` has no `]`")? {
            '\\' => self.escape(),
            c => Ok(Escape::Literal(c)),
        }
    }

    /// Parses a POSIX class such as `[:alpha:]`. Consumes nothing if the input has none.
    fn posix_class(&mut self) -> Option<Class> {
        let inside = self.rest.strip_prefix("[:")?;
        let (name, rest) = inside.split_once(':')?;
        let rest = rest.strip_prefix(']')?;
        let class = self.with_case(Class::of_posix(name.trim_start_matches('^'))?);
        self.rest = rest;
        Some(class.negated_if(name.starts_with('^')))
    }

    /// Parses the letter after a backslash if it names an anchor, and otherwise consumes nothing.
    fn anchor(&mut self) -> Option<Anchor> {
        let anchor = match self.rest.chars().next()? {
            'A' | 'G' => Anchor::Start,
            'z' | 'Z' => Anchor::End,
            'b' => Anchor::WordBoundary { negated: false },
            'B' => Anchor::WordBoundary { negated: true },
            _ => return None,
        };
        self.next();
        Some(anchor)
    }

    /// Parses the rest of an escape that is not an anchor, after its backslash.
    fn escape(&mut self) -> Result<Escape, String> {
        let letter = self.next().ok_or("it ends in a backslash")?;
        if let Some(class) = Class::of_escape(letter) {
            return Ok(Escape::Class(class));
        }
        let literal = match letter {
            'p' | 'P' => return Ok(Escape::Class(self.property()?.negated_if(letter == 'P'))),
            '1'..='9' | 'k' => {
                return Err(format!("a backreference, such as `\\{letter}`, is not supported"));
            }
            'a' => Some('\x07'),
            'e' => Some('\x1b'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            '0' => self.octal(),
            'u' => self.take(4).and_then(hexadecimal),
            'x' if self.eat("{") => self.until('}').and_then(hexadecimal),
            'x' => self.take(2).and_then(hexadecimal),
            _ if letter.is_ascii_alphabetic() => {
                return Err(format!("the escape `\\{letter}` is not supported"));
            }
            _ => Some(letter),
        };
        literal.map(Escape::Literal).ok_or_else(|| format!("the escape `\\{letter}` is malformed"))
    }

    /// Parses the name of a class, after `\p` or `\P`.
    fn property(&mut self) -> Result<Class, String> {
        let name = if self.eat("{") { self.until('}') } else { self.take(1) };
        let name = name.ok_or("write a named class as in `\\p{Alpha}`")?;
        match Class::of_property(name) {
            Some(class) => Ok(self.with_case(class)),
            None => Err(format!("the class `\\p{{{name}}}` is not supported")),
        }
    }

    /// Parses the digits after `\0`: up to three of them, for a character code up to 255.
    fn octal(&mut self) -> Option<char> {
        let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let count = self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count();
        u8::from_str_radix(self.take(count)?, 8).ok().map(char::from)
    }

    fn range(&self, first: char, last: char) -> Class {
        self.with_case(Class::Range(first, last))
    }

    /// Makes `class` ignore case if the flag `i` is in force.
    fn with_case(&self, class: Class) -> Class {
        if self.flags.any_case {
            Class::AnyCase { class: Box::new(class), unicode: self.flags.unicode_case }
        } else {
            class
        }
    }

    /// Runs `parse` one level deeper. Limiting the depth keeps the stack from overflowing.
    fn nested<T>(&mut self, parse: fn(&mut Self) -> Result<T, String>) -> Result<T, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it nests over {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Skips whitespace and `#` comments if the flag `x` is in force.
    fn skip_comments(&mut self) {
        while self.flags.comments {
            self.rest = self.rest.trim_ascii_start();
            if !self.eat("#") {
                return;
            }
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after);
        }
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Consumes `prefix` if the input starts with it, and returns whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Consumes and returns the next `bytes` bytes.
    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }

    /// Consumes the input up to and including `end`, and returns the text before `end`.
    fn until(&mut self, end: char) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }
}

fn hexadecimal(digits: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, 16).ok()?)
}
