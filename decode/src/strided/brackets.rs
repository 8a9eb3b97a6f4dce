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
    let (mut brackets, mut parts, mut depth, mut conditionals) =
        (Vec::new(), vec![String::new()], 0, 0);
    for c in expression.chars() {
        depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        match (c, depth) {
            ('[', 1) => parts = vec![String::new()],
            (']', 0) => brackets.push(match &parts[..] {
                [index] => Bracket::Index { is_zero: index.trim() == "0" },
                [_, _, step] if !step.trim().is_empty() => {
                    Bracket::Section { step: step.trim().trim_end_matches(['U', 'L']).parse().ok() }
                }
                _ => Bracket::Section { step: Some(1) },
            }),
            (_, 0) => brackets.clear(),
            (':', 1) if conditionals == 0 => parts.push(String::new()),
            _ => {
                conditionals +=
                    i32::from(depth == 1 && c == '?') - i32::from(depth == 1 && c == ':');
                parts.last_mut().into_iter().for_each(|part| part.push(c));
            }
        }
    }
    brackets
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
}
