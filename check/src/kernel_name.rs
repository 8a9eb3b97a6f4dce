//! Reads the symbols that clang gives to kernels.

/// The function and line in `__omp_offloading_<id>_<id>_<function>_l<line>`, whatever follows it.
pub fn kernel_origin(symbol: &str) -> Option<(&str, u32)> {
    let rest = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    rest.rmatch_indices("_l").find_map(|(at, marker)| {
        let digits = rest[at + marker.len()..].split(|c: char| !c.is_ascii_digit()).next()?;
        Some((&rest[..at], digits.parse().ok()?))
    })
}
