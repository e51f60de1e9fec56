//! The character classes of a Java pattern, such as `[a-z&&[^q]]`, `\d` and `\p{Alpha}`.

/// A set of characters.
pub(crate) enum Class {
    /// The characters from the first to the last, both included.
    Range(char, char),
    /// A predefined class, such as `\d`, as its test for membership.
    Named(fn(char) -> bool),
    Not(Box<Self>),
    Union(Vec<Self>),
    Intersection(Vec<Self>),
    /// `class` without regard to case. This applies only to ASCII letters, unless `unicode` is set.
    AnyCase {
        class: Box<Self>,
        unicode: bool,
    },
}

impl Class {
    pub(crate) fn contains(&self, c: char) -> bool {
        match self {
            Self::Range(first, last) => (*first..=*last).contains(&c),
            Self::Named(is_member) => is_member(c),
            Self::Not(class) => !class.contains(c),
            Self::Union(classes) => classes.iter().any(|class| class.contains(c)),
            Self::Intersection(classes) => classes.iter().all(|class| class.contains(c)),
            Self::AnyCase { class, unicode: false } => {
                class.contains(c.to_ascii_lowercase()) || class.contains(c.to_ascii_uppercase())
            }
            Self::AnyCase { class, unicode: true } => {
                c.to_lowercase().chain(c.to_uppercase()).any(|c| class.contains(c))
            }
        }
    }

    /// The complement of this class if `negated` is true, and otherwise the class itself.
    pub(crate) fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }

    /// The class that a backslash and `letter` stand for, as in `\d` or `\W`.
    pub(crate) fn of_escape(letter: char) -> Option<Self> {
        let is_member: fn(char) -> bool = match letter.to_ascii_lowercase() {
            'd' => |c| c.is_ascii_digit(),
            's' => is_space,
            'w' => is_word,
            'h' => |c| c.is_whitespace() && !is_line_break(c),
            'v' => is_line_break,
            _ => return None,
        };
        Some(Self::Named(is_member).negated_if(letter.is_ascii_uppercase()))
    }

    /// The class that `\p{NAME}` stands for.
    pub(crate) fn of_property(name: &str) -> Option<Self> {
        let is_member: fn(char) -> bool = match name {
            "ASCII" => |c| c.is_ascii(),
            "Alnum" => |c| c.is_ascii_alphanumeric(),
            "Alpha" => |c| c.is_ascii_alphabetic(),
            "Blank" => |c| c == ' ' || c == '\t',
            "Cntrl" => |c| c.is_ascii_control(),
            "Digit" => |c| c.is_ascii_digit(),
            "Graph" => |c| c.is_ascii_graphic(),
            "Lower" => |c| c.is_ascii_lowercase(),
            "Print" => |c| c.is_ascii_graphic() || c == ' ',
            "Punct" => |c| c.is_ascii_punctuation(),
            "Space" => is_space,
            "Upper" => |c| c.is_ascii_uppercase(),
            "XDigit" => |c| c.is_ascii_hexdigit(),
            "L" | "IsL" | "IsLetter" | "IsAlpha" | "IsAlphabetic" | "javaLetter"
            | "javaAlphabetic" => char::is_alphabetic,
            "Ll" | "IsLl" | "IsLower" | "IsLowercase" | "javaLowerCase" => char::is_lowercase,
            "Lu" | "IsLu" | "IsUpper" | "IsUppercase" | "javaUpperCase" => char::is_uppercase,
            "N" | "IsN" | "Nd" | "IsNd" | "IsDigit" | "javaDigit" => char::is_numeric,
            "IsAlnum" | "javaLetterOrDigit" => char::is_alphanumeric,
            "IsWhite_Space" | "IsWhiteSpace" | "javaWhitespace" => char::is_whitespace,
            _ => return None,
        };
        Some(Self::Named(is_member))
    }

    /// The class that POSIX writes as `[:name:]`. Java's patterns have no such classes, so the
    /// manifest refuses them in new jobs. They are supported because a stored job may have one.
    pub(crate) fn of_posix(name: &str) -> Option<Self> {
        match name {
            "ascii" => Self::of_property("ASCII"),
            "word" => Self::of_escape('w'),
            "xdigit" => Self::of_property("XDigit"),
            _ => {
                let (initial, rest) = name.split_at_checked(1)?;
                Self::of_property(&(initial.to_ascii_uppercase() + rest))
            }
        }
    }
}

/// Whether `c` is in the class `\w`.
pub(crate) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether `c` is in the class `\s`.
fn is_space(c: char) -> bool {
    c == ' ' || ('\t'..='\r').contains(&c)
}

/// Whether `c` is in the class `\v`.
fn is_line_break(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
