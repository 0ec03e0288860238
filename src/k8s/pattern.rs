//! Reads the `pattern` of a schema by the syntax of Go's regular expressions.
//!
//! The regex crate's syntax differs in both directions: it takes `\u0020` and `a**`, refuses `a{`,
//! and gives `[a&&b]` and `\d` other meanings. So a pattern is checked here, and rewritten for it.

use std::fmt::Write;

/// The limit on a count, and on the product of counts that are nested.
const MAX_REPEATS: u32 = 1000;
const OPEN_BRACKET: &str = "the pattern leaves a bracket open";
const NAMED_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];
/// Java has these after `\p`.
const FOREIGN_CLASSES: [&str; 9] =
    ["Alnum", "Alpha", "Blank", "Graph", "Lower", "Print", "Space", "Upper", "XDigit"];

/// Why Go cannot compile a pattern.
type Result<T> = std::result::Result<T, &'static str>;

/// Gives the same pattern in the syntax of the regex crate.
pub fn translate_pattern(pattern: &str) -> Result<String> {
    let mut parser = Parser {
        rest: pattern,
        output: String::new(),
        last: Last::Nothing,
        repeats: 1,
        outer_repeats: Vec::new(),
    };
    while let Some(character) = parser.next() {
        parser.read(character)?;
    }
    if parser.outer_repeats.is_empty() { Ok(parser.output) } else { Err(OPEN_BRACKET) }
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    /// A character or a group, with the largest product of the counts within it.
    Operand(u32),
    Repetition,
}

struct Parser<'a> {
    rest: &'a str,
    output: String,
    last: Last,
    /// The largest product of counts in the innermost open group.
    repeats: u32,
    /// The same for each group around it.
    outer_repeats: Vec<u32>,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let character = characters.next()?;
        self.rest = characters.as_str();
        Some(character)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    fn take_while(&mut self, is_taken: fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|character| !is_taken(character)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn write_literal(&mut self, code: u32) {
        match char::from_u32(code) {
            Some(character) if character.is_ascii_alphanumeric() => self.output.push(character),
            // Writing to a `String` cannot fail.
            _ => drop(write!(self.output, r"\x{{{code:x}}}")),
        }
    }

    fn read(&mut self, character: char) -> Result<()> {
        match character {
            '(' => return self.open_group(),
            ')' => return self.close_group(),
            '*' | '+' | '?' => return self.repeat(&character.to_string(), 1),
            '|' => {
                self.output.push('|');
                self.last = Last::Nothing;
                return Ok(());
            }
            '{' => match self.counts()? {
                Some((operator, count)) => return self.repeat(&operator, count),
                None => self.write_literal('{'.into()),
            },
            '^' | '$' | '.' => self.output.push(character),
            '[' => self.class()?,
            '\\' => self.escape()?,
            _ => self.write_literal(character.into()),
        }
        self.last = Last::Operand(1);
        Ok(())
    }

    fn open_group(&mut self) -> Result<()> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|prefix| self.rest.starts_with(prefix)) {
            return Err("Go's regular expressions have no look-ahead and no look-behind");
        }
        let mut flags = "";
        if self.skip("?P<") || self.skip("?<") {
            let name = self.take_while(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if name.is_empty() || !self.skip(">") {
                return Err("the name of a group may have only letters, digits and '_'");
            }
        } else if self.skip("?") {
            flags = self.take_while(|flag| "imsU-".contains(flag));
            let are_flags = !flags.ends_with('-') && flags.matches('-').count() <= 1;
            if are_flags && self.skip(")") {
                self.output.extend(["(?", flags, ")"]);
                if matches!(self.last, Last::Repetition) {
                    self.last = Last::Operand(1);
                }
                return Ok(());
            }
            if !are_flags || !self.skip(":") {
                return Err("Go's regular expressions do not have this form of `(?`");
            }
        }
        self.output.extend(["(?", flags, ":"]);
        self.outer_repeats.push(self.repeats);
        (self.repeats, self.last) = (1, Last::Nothing);
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        let outer = self.outer_repeats.pop().ok_or("the pattern has a ')' too many")?;
        self.output.push(')');
        self.last = Last::Operand(self.repeats);
        self.repeats = self.repeats.max(outer);
        Ok(())
    }

    fn repeat(&mut self, operator: &str, count: u32) -> Result<()> {
        let product = match self.last {
            Last::Operand(inner) => inner.saturating_mul(count),
            Last::Nothing => {
                return Err("the pattern repeats nothing; it is a regular expression, not a glob");
            }
            Last::Repetition => return Err("Go allows no repetition right after another"),
        };
        if product > MAX_REPEATS {
            return Err("Go allows at most 1000 repeats, and multiplies those that are nested");
        }
        // Whether a repetition is greedy does not change which texts match.
        self.skip("?");
        self.output.push_str(operator);
        self.repeats = self.repeats.max(product);
        self.last = Last::Repetition;
        Ok(())
    }

    /// Reads what follows a `{`, and gives the operator and its count. `None` if it is literal.
    fn counts(&mut self) -> Result<Option<(String, u32)>> {
        let start = self.rest;
        let bounds = self.take_while(|character| character.is_ascii_digit() || character == ',');
        let number = |digits: &str| {
            let is_number = digits == "0" || !(digits.starts_with('0') || digits.contains(','));
            (is_number && !digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let (least, most) = match bounds.split_once(',') {
            Some((least, "")) => (number(least), number(least).map(|least| least.max(1))),
            Some((least, most)) => (number(least), number(most)),
            None => (number(bounds), number(bounds)),
        };
        let (Some(least), Some(most), true) = (least, most, self.skip("}")) else {
            self.rest = start;
            return Ok(None);
        };
        if least > most {
            return Err("the counts of a repetition are in the wrong order");
        }
        Ok(Some((format!("{{{bounds}}}"), most)))
    }

    /// Reads what follows a backslash outside a class.
    fn escape(&mut self) -> Result<()> {
        for (letter, assertion) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"\B")] {
            if self.skip(letter) {
                self.output.push_str(assertion);
                return Ok(());
            }
        }
        if self.skip("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            for character in quoted.chars() {
                self.write_literal(character.into());
            }
        } else if !self.escaped_class()? {
            let code = self.escaped_character()?;
            self.write_literal(code);
        }
        Ok(())
    }

    /// Reads a class such as `\d` or `\p{Greek}`, if one follows the backslash.
    fn escaped_class(&mut self) -> Result<bool> {
        let Some(letter) = self.rest.chars().next() else { return Ok(false) };
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9",
            's' => r"\t\n\f\r ",
            'w' => "0-9A-Za-z_",
            'p' => "",
            _ => return Ok(false),
        };
        self.next();
        self.output.push_str(if letter.is_ascii_uppercase() { "[^" } else { "[" });
        if members.is_empty() {
            let name = self.unicode_class().ok_or(r"Go has no such class after \p")?;
            self.output.push_str(&name);
        }
        self.output.extend([members, "]"]);
        Ok(true)
    }

    /// Which names exist depends on Go's version, so only those that none has are refused.
    fn unicode_class(&mut self) -> Option<String> {
        if !self.skip("{") {
            let category = self.next().filter(|letter| "CLMNPSZclmnpsz".contains(*letter))?;
            return Some(format!(r"\p{category}"));
        }
        let letter = if self.skip("^") { 'P' } else { 'p' };
        let name = self.take_while(|letter| letter.is_ascii_alphabetic() || "_- ".contains(letter));
        let is_foreign =
            name.is_empty() || name.starts_with("Is") || FOREIGN_CLASSES.contains(&name);
        (self.skip("}") && !is_foreign).then(|| format!(r"\{letter}{{{name}}}"))
    }

    /// Reads what follows a backslash that stands for one character, and gives its code.
    fn escaped_character(&mut self) -> Result<u32> {
        let letter = self.next().ok_or("the pattern ends with a backslash")?;
        let is_octal = |rest: &str| rest.starts_with(|digit: char| digit.is_digit(8));
        match letter {
            'a' => Ok(7),
            't' => Ok(9),
            'n' => Ok(10),
            'v' => Ok(11),
            'f' => Ok(12),
            'r' => Ok(13),
            'x' => self.hexadecimal().ok_or(r"Go needs two hexadecimal digits or {NNNN} after \x"),
            'u' => Err(r"Go writes \uNNNN as \x{NNNN}"),
            '0'..='7' if letter == '0' || is_octal(self.rest) => {
                let mut code = letter.to_digit(8).unwrap_or_default();
                for _ in 0..2 {
                    if is_octal(self.rest) {
                        code =
                            code * 8 + self.next().and_then(|digit| digit.to_digit(8)).unwrap_or(0);
                    }
                }
                Ok(code)
            }
            '1'..='9' => Err("Go's regular expressions have no back-references"),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(letter.into()),
            _ => Err("the pattern has an escape that Go does not know"),
        }
    }

    fn hexadecimal(&mut self) -> Option<u32> {
        if !self.skip("{") {
            return Some(self.next()?.to_digit(16)? * 16 + self.next()?.to_digit(16)?);
        }
        let code =
            u32::from_str_radix(self.take_while(|digit| digit.is_ascii_hexdigit()), 16).ok()?;
        (self.skip("}") && code <= char::MAX.into()).then_some(code)
    }

    /// Reads what follows a `[`.
    fn class(&mut self) -> Result<()> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.output.push_str(opening);
        // A `]` at the start is literal.
        self.class_member()?;
        while !self.skip("]") {
            self.class_member()?;
        }
        self.output.push(']');
        Ok(())
    }

    fn class_member(&mut self) -> Result<()> {
        let start = self.rest;
        if self.skip("[:") {
            let negation = if self.skip("^") { "^" } else { "" };
            let name = self.take_while(|letter| letter.is_ascii_alphabetic());
            if self.skip(":]") {
                if !NAMED_CLASSES.contains(&name) {
                    return Err("Go has no class of this name between `[:` and `:]`");
                }
                self.output.extend(["[:", negation, name, ":]"]);
                return Ok(());
            }
        } else if self.skip(r"\") && self.escaped_class()? {
            return Ok(());
        }
        self.rest = start;

        let first = self.class_character()?;
        self.write_literal(first);
        if !self.rest.starts_with("-]") && self.skip("-") {
            let last = self.class_character()?;
            if last < first {
                return Err("a range in the pattern runs backwards; put a literal '-' last");
            }
            self.output.push('-');
            self.write_literal(last);
        }
        Ok(())
    }

    fn class_character(&mut self) -> Result<u32> {
        match self.next().ok_or(OPEN_BRACKET)? {
            '\\' => self.escaped_character(),
            character => Ok(character.into()),
        }
    }
}
