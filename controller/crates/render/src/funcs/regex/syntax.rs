//! Reads Go's regular expression syntax into the tree that the regex engine compiles.
//!
//! The two syntaxes look alike but disagree on classes, escapes, flags and stray braces, so no
//! pattern text is handed to the engine's own parser.

use regex_syntax::hir::{Capture, ClassUnicode, ClassUnicodeRange, Dot, Hir, Look, Repetition};

use super::classes;

/// Go's limit on a count, and on the product of nested counts.
const MAX_COUNT: u32 = 1000;
/// Compiling recurses once per level.
const MAX_NESTING: u32 = 250;
/// The most work that parsing one pattern may take, where one range of a character class counts as about 1.
const MAX_WORK: usize = 1 << 20;

/// Why a pattern was not compiled.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Error {
    /// Go refuses the pattern too.
    #[error("invalid regular expression: {0}")]
    Invalid(&'static str),
    /// Go might accept it, so it must not pass for a pattern that matches nothing.
    #[error("the regular expression is too large or too deeply nested")]
    TooLarge,
}

use Error::Invalid;

/// A parsed pattern.
pub struct Syntax {
    pub tree: Hir,
    /// Group numbers by name. Go lets groups share a name.
    pub names: Vec<(String, usize)>,
}

/// Parses `pattern`.
pub fn parse(pattern: &[u8]) -> Result<Syntax, Error> {
    parse_for(pattern, false)
}

/// Parses `pattern`, for ASCII subjects alone if `only_ascii`. A class such as `\pL` is then hundreds of times smaller.
pub fn parse_for(pattern: &[u8], only_ascii: bool) -> Result<Syntax, Error> {
    let rest = str::from_utf8(pattern).map_err(|_| Invalid("the pattern is not UTF-8"))?;
    let mut parser =
        Parser { rest, only_ascii, flags: Flags::default(), groups: 0, names: Vec::new(), work: 0 };
    parser.spend(pattern.len().saturating_mul(8))?;
    let node = parser.alternatives(0)?;
    if !parser.rest.is_empty() {
        return Err(Invalid("a ) has no ( before it"));
    }
    Ok(Syntax { tree: node.tree, names: parser.names })
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_all: bool,
    lazy: bool,
}

struct Node {
    tree: Hir,
    height: u32,
    /// The largest product of nested counts.
    copies: u32,
}

impl Node {
    fn leaf(tree: Hir) -> Self {
        Self { tree, height: 0, copies: 1 }
    }

    fn join(nodes: Vec<Self>, build: fn(Vec<Hir>) -> Hir) -> Self {
        Self {
            height: nodes.iter().map(|node| node.height).max().unwrap_or(0),
            copies: nodes.iter().map(|node| node.copies).max().unwrap_or(1),
            tree: build(nodes.into_iter().map(|node| node.tree).collect()),
        }
    }

    fn wrap(self, build: impl FnOnce(Hir) -> Hir) -> Result<Self, Error> {
        if self.height >= MAX_NESTING {
            return Err(Error::TooLarge);
        }
        Ok(Self { tree: build(self.tree), height: self.height + 1, ..self })
    }

    fn repeat(mut self, min: u32, max: Option<u32>, greedy: bool) -> Result<Self, Error> {
        let count = max.unwrap_or(min.max(1));
        self.copies = self.copies.saturating_mul(count).max(1);
        if count < min || self.copies > MAX_COUNT {
            return Err(Invalid("a count in braces is too large or runs backwards"));
        }
        self.wrap(|sub| Hir::repetition(Repetition { min, max, greedy, sub: Box::new(sub) }))
    }
}

struct Parser<'a> {
    rest: &'a str,
    only_ascii: bool,
    flags: Flags,
    groups: u32,
    names: Vec<(String, usize)>,
    work: usize,
}

impl<'a> Parser<'a> {
    fn spend(&mut self, work: usize) -> Result<(), Error> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK { Err(Error::TooLarge) } else { Ok(()) }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn through(&mut self, end: &str) -> Option<&'a str> {
        let (inside, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(inside)
    }

    /// Reads up to the closing parenthesis or the end.
    fn alternatives(&mut self, depth: u32) -> Result<Node, Error> {
        if depth > MAX_NESTING {
            return Err(Error::TooLarge);
        }
        let mut branches = vec![self.sequence(depth)?];
        while self.eat("|") {
            branches.push(self.sequence(depth)?);
        }
        Ok(Node::join(branches, Hir::alternation))
    }

    fn sequence(&mut self, depth: u32) -> Result<Node, Error> {
        let mut items: Vec<Node> = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if let Some((min, max)) = self.quantifier() {
                let greedy = self.eat("?") == self.flags.lazy;
                let item =
                    items.pop().ok_or(Invalid("a repetition has nothing before it to repeat"))?;
                items.push(item.repeat(min, max, greedy)?);
                if self.quantifier().is_some() {
                    return Err(Invalid("one repetition directly follows another"));
                }
            } else if self.eat("(") {
                items.extend(self.group(depth)?);
            } else if self.eat(r"\Q") {
                let quoted = self.through(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                for c in quoted.chars() {
                    items.push(Node::leaf(self.literal(c.into())?));
                }
            } else {
                items.push(Node::leaf(self.atom()?));
            }
        }
        Ok(Node::join(items, Hir::concat))
    }

    /// A brace that does not open a well-formed count is left to be read as itself.
    fn quantifier(&mut self) -> Option<(u32, Option<u32>)> {
        fn count(text: &str) -> Option<(u32, &str)> {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            matches!(digits.as_bytes(), [_] | [b'1'..=b'9', ..])
                .then(|| (digits.parse().unwrap_or(u32::MAX), rest))
        }
        let (first, rest) = self.rest.split_at_checked(1)?;
        let (bounds, rest) = match first {
            "*" => ((0, None), rest),
            "+" => ((1, None), rest),
            "?" => ((0, Some(1)), rest),
            "{" => {
                let (min, rest) = count(rest)?;
                let (max, rest) = match rest.strip_prefix(',') {
                    None => (Some(min), rest),
                    Some(rest) => count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
                };
                ((min, max), rest.strip_prefix('}')?)
            }
            _ => return None,
        };
        self.rest = rest;
        Some(bounds)
    }

    /// Reads what follows `(`. A bare flag group gives no node, and lasts to the end of its parent.
    fn group(&mut self, depth: u32) -> Result<Option<Node>, Error> {
        let outer = self.flags;
        let index = if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &&str| {
                !name.is_empty() && name.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric())
            };
            let name = self
                .through(">")
                .filter(is_name)
                .ok_or(Invalid("a group's name must be letters, digits or _, between < and >"))?;
            self.groups += 1;
            self.names.push((name.to_owned(), self.groups as usize));
            Some(self.groups)
        } else if self.eat("?") {
            self.set_flags()?;
            if self.next() == Some(')') {
                return Ok(None);
            }
            None
        } else {
            self.groups += 1;
            Some(self.groups)
        };
        let body = self.alternatives(depth + 1)?;
        if !self.eat(")") {
            return Err(Invalid("a ( is never closed"));
        }
        self.flags = outer;
        let capture = |sub| match index {
            Some(index) => Hir::capture(Capture { index, name: None, sub: Box::new(sub) }),
            None => sub,
        };
        body.wrap(capture).map(Some)
    }

    fn set_flags(&mut self) -> Result<(), Error> {
        const UNSUPPORTED: Error =
            Invalid("(? must be followed by a group name or by the flags i, m, s and U");
        let (letters, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(UNSUPPORTED)?);
        let (set, cleared) = letters
            .split_once('-')
            .filter(|(_, cleared)| !cleared.is_empty())
            .unwrap_or((letters, ""));
        for (letters, value) in [(set, true), (cleared, false)] {
            for letter in letters.chars() {
                *match letter {
                    'i' => &mut self.flags.ignore_case,
                    'm' => &mut self.flags.multi_line,
                    's' => &mut self.flags.dot_all,
                    'U' => &mut self.flags.lazy,
                    _ => return Err(UNSUPPORTED),
                } = value;
            }
        }
        self.rest = rest;
        Ok(())
    }

    fn atom(&mut self) -> Result<Hir, Error> {
        let Flags { multi_line, dot_all, .. } = self.flags;
        let anchors = [
            ("^", if multi_line { Look::StartLF } else { Look::Start }),
            ("$", if multi_line { Look::EndLF } else { Look::End }),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = anchors.into_iter().find(|(text, _)| self.eat(text)) {
            Ok(Hir::look(look))
        } else if self.eat(".") {
            Ok(Hir::dot(if dot_all { Dot::AnyChar } else { Dot::AnyCharExceptLF }))
        } else if self.eat("[") {
            self.bracketed().map(|class| self.class(class))
        } else if let Some(class) = self.escaped_class()? {
            Ok(self.class(class))
        } else {
            let code = self.character()?;
            self.literal(code)
        }
    }

    fn class(&self, mut class: ClassUnicode) -> Hir {
        if self.only_ascii {
            class.intersect(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]));
        }
        classes::node(class)
    }

    fn literal(&mut self, code: u32) -> Result<Hir, Error> {
        match char::from_u32(code) {
            Some(c) if !self.flags.ignore_case => {
                Ok(Hir::literal(c.encode_utf8(&mut [0; 4]).as_bytes()))
            }
            _ => {
                self.finish(ClassUnicode::new(classes::span(code, code)), false).map(classes::node)
            }
        }
    }

    /// Case is folded before negating, so `(?i)[^a]` matches neither `a` nor `A`.
    fn finish(&mut self, mut class: ClassUnicode, negated: bool) -> Result<ClassUnicode, Error> {
        self.spend(class.ranges().len())?;
        if self.flags.ignore_case {
            self.spend(class.iter().map(ClassUnicodeRange::len).sum::<usize>() / 32)?;
            class.case_fold_simple();
        }
        if negated {
            class.negate();
        }
        Ok(class)
    }

    /// Reads what follows `[`.
    fn bracketed(&mut self) -> Result<ClassUnicode, Error> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        loop {
            if let Some(class) = self.posix_class()? {
                ranges.extend(class.iter());
            } else if let Some(class) = self.escaped_class()? {
                ranges.extend(class.iter());
            } else {
                let low = self.character()?;
                let high = if !self.rest.starts_with("-]") && self.eat("-") {
                    self.character()?
                } else {
                    low
                };
                if high < low {
                    return Err(Invalid("a range of characters runs backwards"));
                }
                ranges.extend(classes::span(low, high));
            }
            if self.eat("]") {
                return self.finish(ClassUnicode::new(ranges), negated);
            }
        }
    }

    fn posix_class(&mut self) -> Result<Option<ClassUnicode>, Error> {
        let Some(inside) = self.rest.strip_prefix("[:") else { return Ok(None) };
        let Some((name, rest)) = inside.split_once(":]") else {
            return self.spend(inside.len() / 16).map(|()| None);
        };
        self.rest = rest;
        let class = classes::ascii(name.strip_prefix('^').unwrap_or(name))
            .ok_or(Invalid("unknown character class"))?;
        self.finish(class, name.starts_with('^')).map(Some)
    }

    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>, Error> {
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] =
            *self.rest.as_bytes()
        else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let class = match letter.to_ascii_lowercase() {
            b'd' => classes::ascii("digit"),
            b'w' => classes::ascii("word"),
            b's' => Some(classes::white_space()),
            _ if self.eat("{") => {
                negated ^= self.eat("^");
                self.through("}").and_then(classes::unicode)
            }
            _ => self.next().and_then(|name| classes::unicode(&name.to_string())),
        };
        self.finish(class.ok_or(Invalid("unknown character class"))?, negated).map(Some)
    }

    /// Reads one character, plain or escaped. An escape may name a surrogate, which matches nothing.
    fn character(&mut self) -> Result<u32, Error> {
        match self.next() {
            Some('\\') => self.escape().ok_or(Invalid("a backslash starts no known escape")),
            Some(c) => Ok(c.into()),
            None => Err(Invalid("a [ is never closed")),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal =
            self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // One digit other than 0 would be a back reference.
        let (digits, radix) = if octal > 1 || self.rest.starts_with('0') {
            (self.rest.split_at(octal), 8)
        } else if self.eat("x{") {
            (self.rest.split_once('}')?, 16)
        } else if self.eat("x") {
            (self.rest.split_at_checked(2)?, 16)
        } else {
            return match self.next()? {
                'a' => Some(0x07),
                't' => Some(0x09),
                'n' => Some(0x0a),
                'v' => Some(0x0b),
                'f' => Some(0x0c),
                'r' => Some(0x0d),
                c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
            };
        };
        let (digits, rest) = digits;
        self.rest = rest;
        u32::from_str_radix(digits, radix)
            .ok()
            .filter(|&code| code <= char::MAX.into() && !digits.starts_with('+'))
    }
}
