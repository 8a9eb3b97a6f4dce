//! The strings that name a directive's place, a list item or a kernel.

use arbitrary::{Result, Unstructured};
use offsim_check::kernel_origin;
use offsim_decode::strided::brackets;
use offsim_decode::strings::{parse_ident, parse_name};
use offsim_runtime::SourceLine;

fn ident(SourceLine { file, function, line, column }: &SourceLine) -> String {
    format!(";{file};{function};{line};{column};;")
}

pub fn check_any_text(input: Unstructured<'_>) -> Result<()> {
    let text = String::from_utf8_lossy(input.take_rest());
    if let Some(place) = parse_ident(&text) {
        assert_ne!(place.line, 0);
        assert!(text.starts_with(&format!(";{};{};", place.file, place.function)));
        assert_eq!(parse_ident(&ident(&place)), Some(place));
    }
    if let Some(expression) = parse_name(&text) {
        assert!(!expression.is_empty() && text.starts_with(&format!(";{expression};")));
    }
    if let Some((function, _)) = kernel_origin(&text) {
        assert!(text.contains(&format!("_{function}_l")));
    }
    let found = brackets(&text);
    assert!(found.len() <= text.matches(']').count());
    assert_eq!(
        brackets(&format!("s[i ? 0 : 1:2:3]->m{text}")),
        found,
        "only the last member counts"
    );
    Ok(())
}

pub fn check_round_trips(mut input: Unstructured<'_>) -> Result<()> {
    let (line, column, id): (u32, u32, u32) = input.arbitrary()?;
    let suffix = input.choose(&["", "_1", "_debug__", "_omp_outlined", "_debug__.omp_outlined"])?;
    let (word, file): (&str, &str) = input.arbitrary()?;
    // A path may hold a semicolon, but a name does not.
    let word = word.replace(';', "");

    let place = SourceLine { file: file.into(), function: word.clone(), line, column };
    assert_eq!(parse_ident(&ident(&place)), (line > 0).then_some(place));
    let is_known = !word.is_empty() && file.split(';').next() != Some("unknown");
    assert_eq!(
        parse_name(&format!(";{word};{file};{line};{column};;")),
        is_known.then_some(&*word)
    );
    let kernel = format!("__omp_offloading_{column:x}_{id:x}_{word}_l{line}{suffix}");
    assert_eq!(kernel_origin(&kernel), Some((&*word, line)));
    Ok(())
}
