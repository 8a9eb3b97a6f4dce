//! The target and the kernels' signatures of PTX text. Instructions are not read.

use super::{Kernel, Result};

/// Words and punctuation, without comments and strings.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_word = |it: char| it.is_alphanumeric() || "_$%.".contains(it);
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let mut skipped = [("//", "\n"), ("/*", "*/"), ("\"", "\"")].into_iter();
            match skipped.find_map(|(start, end)| Some((rest.strip_prefix(start)?, end))) {
                Some((inside, end)) => rest = inside.split_once(end)?.1,
                None => break,
            }
        }
        let first = rest.chars().next()?;
        let len =
            if is_word(first) { rest.find(|it| !is_word(it)) } else { Some(first.len_utf8()) };
        let token;
        (token, rest) = rest.split_at(len.unwrap_or(rest.len()));
        Some(token)
    })
}

/// Such as 90 for `sm_90a`. `None` if it is not PTX.
pub fn target(bytes: &[u8]) -> Option<u32> {
    let mut tokens = tokens(str::from_utf8(bytes).ok()?);
    let [".version", _, ".target", target] = [(); 4].map(|()| tokens.next().unwrap_or_default())
    else {
        return None;
    };
    target.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()
}

pub fn kernels(bytes: &[u8]) -> Result<Vec<Kernel>> {
    let mut tokens = tokens(str::from_utf8(bytes).map_err(super::elf::damaged)?);
    let mut kernels = Vec::new();
    while tokens.any(|token| token == ".entry") {
        let name = tokens.next().unwrap_or_default();
        let head: Vec<_> =
            tokens.by_ref().take_while(|token| !["{", ";"].contains(token)).collect();
        kernels.push(
            describe(name, &head).ok_or(format!("the signature of `{name}` cannot be read"))?,
        );
    }
    Ok(kernels)
}

/// `head` is what stands between the name and the body.
fn describe(name: &str, head: &[&str]) -> Option<Kernel> {
    let mut kernel = Kernel { name: name.into(), ..Kernel::default() };
    let (list, directives) = match head {
        ["(", rest @ ..] => rest.split_at(rest.iter().position(|&token| token == ")")?),
        _ => (&[][..], head),
    };
    for parameter in list.split(|&token| token == ",").filter(|_| !list.is_empty()) {
        let (size, alignment) = layout(parameter)?;
        let start = kernel.argument_bytes.checked_next_multiple_of(alignment)?;
        kernel.argument_bytes = start.checked_add(size)?;
        kernel.parameters.push(start..kernel.argument_bytes);
    }
    if let Some(at) = directives.iter().position(|&token| token == ".maxntid") {
        let extents = directives[at + 1..].iter().filter(|&&token| token != ",");
        kernel.max_threads = extents.map_while(|it| it.parse().ok()).reduce(u32::saturating_mul);
    }
    Some(kernel)
}

/// The size and alignment of `.param .u64 name` or `.param .align 8 .b8 name[24]`.
fn layout(parameter: &[&str]) -> Option<(usize, usize)> {
    let width = |kind: &str| {
        let bits: usize =
            kind.strip_prefix('.')?.strip_prefix(['u', 's', 'f', 'b'])?.parse().ok()?;
        Some(bits / 8)
    };
    // An `.align` after the type is that of what a pointer points to.
    let (alignment, kind, rest) = match parameter {
        [".param", ".align", alignment, kind, rest @ ..] => {
            (Some(alignment.parse().ok()?), kind, rest)
        }
        [".param", kind, rest @ ..] => (None, kind, rest),
        _ => return None,
    };
    let (width, count) = match rest {
        [.., "[", count, "]"] => (width(kind)?, count.parse().ok()?),
        _ => (width(kind)?, 1),
    };
    Some((width.checked_mul(count)?, alignment.unwrap_or(width)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_laid_out_as_c_would() {
        let text = br#"// .entry hidden(
            .version 8.0 /* a comment */ .target sm_90a, debug
            .file 1 "a//.entry b"
            .visible .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b,
                .param .align 16 .b8 c[20], .param .f32 d) .maxntid 32, 2, 1 .minnctapersm 4 { ret; }
            .entry none() { ret; } .entry bare { ret; }"#;
        assert_eq!(target(text), Some(90));
        let [k, none, bare] = &kernels(text).unwrap()[..] else { panic!() };
        assert_eq!(
            (&k.parameters[..], k.max_threads),
            (&[0..1, 8..16, 16..36, 36..40][..], Some(64))
        );
        assert!(none.parameters.is_empty() && bare.name == "bare");
        assert!(
            kernels(b".entry k(.param .pred a) {").is_err() && target(b"int main() {}").is_none()
        );
    }
}
