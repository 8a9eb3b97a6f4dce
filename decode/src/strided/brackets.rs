//! Reads the subscripts and sections in a clause's text.

/// One pair of brackets in a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bracket {
    /// A subscript.
    Index {
        /// Whether it is a literal 0.
        is_zero: bool,
    },
    /// `[first:length:step]`.
    Section {
        /// `None` if it is not a literal.
        step: Option<usize>,
    },
}

/// The brackets after the last member access of `expression`.
pub fn brackets(expression: &str) -> Vec<Bracket> {
    let (mut brackets, mut open, mut depth) = (Vec::new(), None, 0);
    for (at, c) in expression.char_indices() {
        depth += nesting(c);
        match (c, depth) {
            ('[', 1) => open = Some(at + 1),
            (']', 0) => brackets.extend(open.take().map(|start| read(&expression[start..at]))),
            (_, 0) => (brackets, open) = (Vec::new(), None),
            _ => {}
        }
    }
    brackets
}

fn nesting(c: char) -> isize {
    isize::from("[(".contains(c)) - isize::from("])".contains(c))
}

/// Reads what is between a pair of brackets.
fn read(text: &str) -> Bracket {
    let (mut colons, mut scopes, mut depth, mut conditionals) = (Vec::new(), 0, 0, 0usize);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        depth += nesting(c);
        match (c, depth) {
            ('?', 0) => conditionals += 1,
            (':', 0) if is_scope_operator(text, at) => {
                scopes += 1;
                chars.next();
            }
            (':', 0) if conditionals > 0 => conditionals -= 1,
            (':', 0) => colons.push(at),
            _ => {}
        }
    }
    let step = match colons[..] {
        // `[i::k]` is also how a section without a length is printed.
        [] if scopes == 1 => None,
        [] => return Bracket::Index { is_zero: text.trim() == "0" },
        [_] => Some(1),
        [_, colon] => match text[colon + 1..].trim() {
            "" => Some(1),
            step => step.trim_end_matches(['U', 'L']).parse().ok(),
        },
        _ => None,
    };
    Bracket::Section { step }
}

/// Whether C++'s `::` stands between two names at `at`.
fn is_scope_operator(text: &str, at: usize) -> bool {
    let starts_name = |c: char| c.is_alphabetic() || c == '_';
    let (before, after) = text.split_at(at);
    let last_word = || before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next();
    after.strip_prefix("::").is_some_and(|name| name.starts_with(starts_name))
        && (before.ends_with('>') || last_word().is_some_and(|it| it.starts_with(starts_name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_steps_of_a_clause() {
        let section = |step| Bracket::Section { step };
        assert_eq!(brackets("A[1:2:2][1:n]"), [section(Some(2)), section(Some(1))]);
        assert_eq!(
            brackets("s[i].a[k][b[0]:f(x, y):k + 1]"),
            [Bracket::Index { is_zero: false }, section(None)]
        );
        assert_eq!(brackets("a[c ? 1 : 2:4]"), [section(Some(1))]);
    }

    #[test]
    fn a_scope_operator_separates_nothing() {
        let section = |step| Bracket::Section { step };
        assert_eq!(brackets("a[x::i:T<int>::n:4][0:x::n]"), [section(Some(4)), section(Some(1))]);
        assert_eq!(
            brackets("a[i::2][0::k][i::k]"),
            [section(Some(2)), section(None), section(None)]
        );
        assert_eq!(brackets("a[0:::n:2]"), [section(None)]);
    }
}
