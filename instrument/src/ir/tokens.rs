//! Splits IR into tokens: a word, a comma, or a pair of brackets with all that is between them.

fn opens(byte: u8) -> bool {
    matches!(byte, b'(' | b'[' | b'{' | b'<')
}

fn closes(byte: u8) -> bool {
    matches!(byte, b')' | b']' | b'}' | b'>')
}

/// The length of the word or bracketed group that begins `text`.
fn token_len(text: &str) -> usize {
    let (mut depth, mut quoted) = (0_usize, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            // A quote within a string is written `\22`.
            b'"' => quoted = !quoted,
            _ if quoted => {}
            _ if opens(byte) && (at == 0 || depth > 0) => depth += 1,
            _ if closes(byte) && depth == 1 => return at + 1,
            _ if closes(byte) && depth > 1 => depth -= 1,
            _ if depth > 0 => {}
            _ if byte == b',' || byte.is_ascii_whitespace() || opens(byte) || closes(byte) => {
                return at.max(1);
            }
            _ => {}
        }
    }
    text.len()
}

/// The first token, and what follows it.
pub fn split_first(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    (!text.is_empty() && !text.starts_with(';')).then(|| text.split_at(token_len(text)))
}

/// Each token with its offset.
pub fn positions(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let token;
        (token, rest) = split_first(rest)?;
        Some((text.len() - rest.len() - token.len(), token))
    })
}

pub fn all(text: &str) -> impl Iterator<Item = &str> {
    positions(text).map(|(_, token)| token)
}

pub fn has(text: &str, word: &str) -> bool {
    all(text).any(|token| token == word)
}

/// The token that follows `word`.
pub fn after<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    all(text).skip_while(|&token| token != word).nth(1)
}

/// What is left without any of `words` at the start.
pub fn skip<'a>(mut text: &'a str, words: &[&str]) -> &'a str {
    while let Some((_, rest)) = split_first(text).filter(|(token, _)| words.contains(token)) {
        text = rest;
    }
    text
}

/// The part of `text` that comes before its suffix `rest`.
pub fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    text[..text.len() - rest.len()].trim_ascii()
}

/// What is between a group's brackets.
pub fn inside(group: &str) -> &str {
    group.get(1..group.len().saturating_sub(1)).unwrap_or_default().trim_ascii()
}

/// The parts between commas.
pub fn fields(text: &str) -> Vec<&str> {
    let commas = positions(text).filter(|&(_, token)| token == ",").map(|(at, _)| at);
    let mut start = 0;
    let parts = commas.chain([text.len()]).map(|end| {
        let part = text[start..end].trim_ascii();
        start = end + 1;
        part
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Each `%local` and `@global`, at any depth.
pub fn names(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            let start = &text[text.find(['%', '@', '"'])?..];
            let token;
            (token, text) = start.split_at(token_len(start));
            if !token.starts_with('"') {
                return Some(token);
            }
        }
    })
}

/// A name without its sigil and quotes.
pub fn bare(name: &str) -> &str {
    name.trim_start_matches(['%', '@']).trim_matches('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_commas_in_quotes_do_not_count() {
        let text = r#"%"a<b, (c" <{ i8, [2 x i8] }> @f(ptr @"x)", i8 1), c"%y]" ; @z"#;
        let expected =
            [r#"%"a<b, (c""#, "<{ i8, [2 x i8] }>", "@f", r#"(ptr @"x)", i8 1)"#, ",", r#"c"%y]""#];
        assert_eq!(all(text).collect::<Vec<_>>(), expected);
        assert_eq!(fields(text).len(), 2);
    }

    #[test]
    fn names_are_found_in_groups_but_not_in_strings() {
        let found: Vec<_> = names(r#"asm "mov %eax", "r"(ptr %"a b", ptr @g)"#).collect();
        assert_eq!(found, [r#"%"a b""#, "@g"]);
    }
}
