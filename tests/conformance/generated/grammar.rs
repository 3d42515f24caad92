//! Expands the rules in `grammar.txt` at random. The same seed gives the same texts on every machine.

use std::collections::HashMap;

/// Past this depth every rule takes its first alternative.
const MAX_DEPTH: usize = 9;

pub struct Generator {
    rules: HashMap<&'static str, Vec<&'static str>>,
    state: u64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self::with_rules(include_str!("grammar.txt"), seed)
    }

    /// A generator for other rules in the same notation.
    pub fn with_rules(text: &'static str, seed: u64) -> Self {
        let mut rules = HashMap::<_, Vec<_>>::new();
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, alternatives) =
                line.split_once(" = ").unwrap_or_else(|| panic!("not a rule: {line}"));
            rules.entry(name).or_default().extend(alternatives.split(" ¦ "));
        }
        Self { rules, state: seed }
    }

    /// One expansion of the rule `name`.
    pub fn generate(&mut self, name: &str) -> String {
        self.expand(name, 0)
    }

    /// A linear congruential generator, of which only the good high bits are used.
    fn below(&mut self, bound: usize) -> usize {
        self.state = self
            .state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % bound
    }

    fn expand(&mut self, name: &str, depth: usize) -> String {
        let count = self.rules.get(name).unwrap_or_else(|| panic!("no rule is named {name}")).len();
        let choice = if depth > MAX_DEPTH { 0 } else { self.below(count) };
        let mut pieces = self.rules[name][choice].split(['‹', '›']);
        let mut out = String::new();
        while let Some(literal) = pieces.next() {
            out.extend(literal.chars().filter_map(unmask));
            let Some(reference) = pieces.next() else { break };
            if let Some(name) = reference.strip_prefix('"') {
                // Text is as varied deep in an expression as at the top.
                out += &quote(&self.expand(name, 2));
                continue;
            }
            let copies = match reference.chars().last() {
                Some('*') => self.below(5),
                Some('+') => 1 + self.below(4),
                _ => 1,
            };
            for _ in 0..copies {
                out += &self.expand(reference.trim_end_matches(['*', '+']), depth + 1);
            }
        }
        out
    }
}

fn unmask(c: char) -> Option<char> {
    match c {
        '␣' => Some(' '),
        '␤' => Some('\n'),
        '␉' => Some('\t'),
        '␍' => Some('\r'),
        '∅' => None,
        other => Some(other),
    }
}

/// JSON's escapes are also Go's.
fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{fffd}', r"\xc3")
}
