//! Strided sections: the compiler's list of dimensions, and the clause's text.

use arbitrary::{Result, Unstructured};
use offsim_decode::strided::{Dimension, MAX_DIMENSIONS, Section};

/// Sections up to this size are walked.
const SMALL_EXTENT: usize = 1 << 12;
/// Ways to write a value that is not a literal.
const EXPRESSIONS: [&str; 7] =
    ["n", "k + 1", "b[0]", "f(x, y)", "c ? 1 : 2", "(c ? i : b[j])", "limits::n"];

/// Mostly small, as the edges of the arithmetic are.
fn number(input: &mut Unstructured<'_>) -> Result<usize> {
    Ok(match input.arbitrary::<i8>()? {
        i8::MIN => input.arbitrary()?,
        small => small as usize,
    })
}

fn any_list(input: &mut Unstructured<'_>, len: usize) -> Result<Vec<Dimension>> {
    let mut entry =
        || Ok(Dimension { offset: number(input)?, count: number(input)?, stride: number(input)? });
    (0..len).map(|_| entry()).collect()
}

fn read(list: &[Dimension], size: usize, expression: &str) -> Option<Section> {
    let entry = |index: usize| {
        assert!(index < MAX_DIMENSIONS, "it reads too far up the stack");
        list.get(index).copied().unwrap_or(Dimension { offset: 0, count: 0, stride: 0 })
    };
    Section::read(entry, size, expression)
}

/// Whatever the list, the work is bounded by the memory that the section spans.
pub fn check_any_list(mut input: Unstructured<'_>) -> Result<()> {
    let (size, len) = (number(&mut input)?, input.int_in_range(0..=MAX_DIMENSIONS)?);
    let list = any_list(&mut input, len)?;
    let expression = String::from_utf8_lossy(input.take_rest());
    let Some(section) = read(&list, size, &expression) else { return Ok(()) };
    let (_, is_guess) = section.first_offset();
    assert!(!is_guess || list.iter().any(|dimension| dimension.offset > 0));

    let extent = section.extent().unwrap_or(0);
    let Some((offsets, len)) = section.runs() else { return Ok(()) };
    assert!(offsets.len() <= extent, "it has more runs than bytes");
    if extent <= SMALL_EXTENT {
        assert_eq!(offsets.map(|offset| offset + len).max().unwrap_or(0), extent);
    }
    Ok(())
}

/// `[first:count:step]` in a dimension of `len` rows.
struct Axis {
    len: usize,
    first: usize,
    count: usize,
    step: usize,
    /// `None` for a literal.
    step_expression: Option<&'static str>,
}

impl Axis {
    fn any(input: &mut Unstructured<'_>) -> Result<Self> {
        let (first, count) = (input.int_in_range(0..=3)?, input.int_in_range(1..=3)?);
        let step = input.int_in_range(1..=4)?;
        let len = first + (count - 1) * step + input.int_in_range(1..=4)?;
        let step_expression = input.arbitrary::<bool>()?.then_some(*input.choose(&EXPRESSIONS)?);
        Ok(Self { len, first, count, step, step_expression })
    }

    fn text(&self, input: &mut Unstructured<'_>) -> Result<String> {
        let mut spell = |value: usize| {
            let expression = input.choose(&EXPRESSIONS)?.to_string();
            Ok(if input.arbitrary()? { expression } else { value.to_string() })
        };
        let (first, count) = (spell(self.first)?, spell(self.count)?);
        Ok(match self.step_expression {
            Some(step) => format!("[{first}:{count}:{step}]"),
            None if self.step == 1 && input.arbitrary()? => format!("[{first}:{count}]"),
            None => format!("[{first}:{count}:{}{}]", self.step, input.choose(&["", "U", "UL"])?),
        })
    }
}

/// A section of a real array moves exactly its elements, unless the decoder says that it guesses.
pub fn check_section_of_array(mut input: Unstructured<'_>) -> Result<()> {
    let element = *input.choose(&[1, 2, 4, 8, 12])?;
    let rank = input.int_in_range(1..=4)?;
    let axes = (0..rank).map(|_| Axis::any(&mut input)).collect::<Result<Vec<_>>>()?;
    let mut expression = input.choose(&["a", "s[i].a", "(*p)", "p[0]", "space::a"])?.to_string();
    for axis in &axes {
        expression += &axis.text(&mut input)?;
    }

    let mut list = vec![Dimension { offset: 0, count: 1, stride: element }];
    let (mut expected, mut row) = (Vec::from_iter(0..element), element);
    for &Axis { len, first, count, step, .. } in axes.iter().rev() {
        list.insert(0, Dimension { offset: first, count, stride: step * row });
        let starts = (0..count).map(|index| (first + index * step) * row);
        expected = starts.flat_map(|start| expected.iter().map(move |it| start + it)).collect();
        row *= len;
    }
    let size = *input.choose(&[list.len(), axes[rank - 1].count * element])?;
    // Without the text, nothing tells an inner `[0:1]` from the end of the list.
    if input.arbitrary()? && axes[1..].iter().all(|axis| (axis.first, axis.count) != (0, 1)) {
        expression.clear();
    }
    // The rest of the caller's stack frame.
    list.extend(any_list(&mut input, 4)?);

    let section = read(&list, size, &expression).expect("the list is well formed");
    let (first, is_guess) = section.first_offset();
    let steps_are_written =
        !expression.is_empty() && axes[..rank - 1].iter().all(|it| it.step_expression.is_none());
    assert!(!(is_guess && steps_are_written), "{expression}");
    assert!(is_guess || first == expected[0], "{expression} of {list:?} starts at {first}");
    let (offsets, len) = section.runs().expect("it does not overlap itself");
    let bytes = offsets.flat_map(|offset| offset..offset + len).map(|byte| expected[0] + byte);
    assert!(bytes.eq(expected.iter().copied()), "{expression} of {list:?}");
    Ok(())
}
