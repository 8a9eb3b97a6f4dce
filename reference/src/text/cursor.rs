//! The words, numbers and signs of one line. Case and spacing do not matter.

pub type Parsed<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim())
    }

    /// The next word, number or sign; empty at the end.
    pub fn peek(&self) -> &'a str {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '?';
        let len = match self.0.chars().next() {
            None => 0,
            Some(_) if self.0.starts_with("->") => 2,
            Some(first) if is_in_word(first) => {
                self.0.find(|c| !is_in_word(c)).unwrap_or(self.0.len())
            }
            Some(first) => first.len_utf8(),
        };
        &self.0[..len]
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.0 = self.0[token.len()..].trim_start();
        token
    }

    pub fn take_rest(&mut self) -> &'a str {
        std::mem::take(&mut self.0)
    }

    pub fn is_at_end(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_at(&self, token: &str) -> bool {
        self.peek().eq_ignore_ascii_case(token)
    }

    pub fn accept(&mut self, token: &str) -> bool {
        self.is_at(token) && !self.take().is_empty()
    }

    /// Complains of the next token.
    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(match self.peek() {
            "" => format!("expected {what}, but the line ends"),
            token => format!(
                "expected {what}, but found `{}`",
                token.chars().take(40).collect::<String>().escape_debug()
            ),
        })
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.accept(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn end(&self) -> Parsed<()> {
        if self.is_at_end() { Ok(()) } else { self.expected("the end of the line") }
    }

    /// The value beside the next word.
    pub fn one_of<T: Copy>(&mut self, choices: &[(T, &str)]) -> Parsed<T> {
        match choices.iter().find(|(_, word)| self.accept(word)) {
            Some(&(value, _)) => Ok(value),
            None => {
                let words: Vec<_> =
                    choices.iter().map(|(_, word)| format!("`{}`", word.to_lowercase())).collect();
                self.expected(&format!("one of {}", words.join(", ")))
            }
        }
    }

    /// In decimal, or in hexadecimal after `0x`.
    pub fn number(&mut self, most: u64) -> Parsed<u64> {
        let token = self.peek();
        let number = match token.strip_prefix("0x").or(token.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => token.parse(),
        };
        match number {
            Ok(number) if number <= most => {
                self.take();
                Ok(number)
            }
            _ => self.expected(&format!("a number from 0 to {most}")),
        }
    }

    /// Whether a name such as `b3` is next.
    pub fn is_at_name(&self, letter: char) -> bool {
        let mut rest = self.peek().chars();
        rest.next().is_some_and(|first| first.eq_ignore_ascii_case(&letter))
            && rest.next().is_some_and(|second| second.is_ascii_digit())
    }

    /// The number in a name such as `b3`.
    pub fn name(&mut self, letter: char, noun: &str, limit: usize) -> Parsed<u8> {
        let number = self.is_at_name(letter).then(|| self.peek()[1..].parse().ok()).flatten();
        match number.filter(|&number: &u8| usize::from(number) < limit) {
            Some(number) => {
                self.take();
                Ok(number)
            }
            None => self.expected(&format!("{noun} from `{letter}0` to `{letter}{}`", limit - 1)),
        }
    }
}
