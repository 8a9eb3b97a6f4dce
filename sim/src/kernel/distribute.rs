//! Shares the iterations of a `distribute` loop among teams that libomp does not know of.

use std::cell::Cell;

use super::teams::{Ident, team_count, team_number};

thread_local! {
    /// The bounds of the last share that this thread got in one piece.
    static WHOLE_SHARE: Cell<Option<(i128, i128)>> = const { Cell::new(None) };
}

/// Looks up libomp's own functions ahead of their first use.
pub fn find_all() {
    for symbol in [&INIT_4, &INIT_4U, &INIT_8, &INIT_8U] {
        symbol.find();
    }
}

/// What replaces an image's import of this name.
pub fn replacement(name: &[u8]) -> Option<usize> {
    let function = match name.strip_prefix(b"__kmpc_for_static_init_")? {
        b"4" => static_init_4 as *const (),
        b"4u" => static_init_4u as _,
        b"8" => static_init_8 as _,
        b"8u" => static_init_8u as _,
        _ => return None,
    };
    Some(function as usize)
}

/// Its trip count, if the parallel region with these arguments is the loop of a combined
/// `distribute parallel for`. Clang passes such a region the bounds of the team's share first.
pub fn combined_loop(arguments: &[usize]) -> Option<usize> {
    let (&[first, last], (lower, upper)) = (arguments.first_chunk()?, WHOLE_SHARE.take()?);
    (first as i128 == lower && last as i128 == upper)
        .then(|| last.wrapping_sub(first).wrapping_add(1))
}

/// One team's iterations of a `distribute` loop: inclusive bounds, repeated at a stride.
#[derive(Debug, PartialEq, Eq)]
struct Share {
    lower: i128,
    upper: i128,
    stride: i128,
    has_last: bool,
}

fn share(
    lower: i128,
    upper: i128,
    step: i128,
    chunk: Option<i128>,
    team: i128,
    teams: i128,
) -> Share {
    let trips = if (upper - lower) * step < 0 { 0 } else { (upper - lower) / step + 1 };
    let (first, len, stride, last_team) = match chunk {
        Some(chunk) => {
            let chunk = chunk.clamp(1, trips.max(1));
            let chunks = (trips + chunk - 1) / chunk;
            (team * chunk, chunk, chunk * teams.min(chunks), (chunks - 1) % teams)
        }
        None => {
            let (each, extra) = (trips / teams, trips % teams);
            (
                team * each + team.min(extra),
                each + i128::from(team < extra),
                trips,
                teams.min(trips) - 1,
            )
        }
    };
    let (first, len) = if first < trips { (first, len) } else { (trips, 0) };
    Share {
        lower: lower + first * step,
        upper: lower + (first + len - 1) * step,
        stride: stride.max(1) * step,
        has_last: team == last_team && trips > 0,
    }
}

const DISTRIBUTE_CHUNKED: i32 = 91;
const DISTRIBUTE: i32 = 92;
const SCHEDULE_MODIFIERS: i32 = 3 << 29;

macro_rules! static_init {
    ($name:ident, $symbol:ident = $real:literal, $index:ty, $signed:ty) => {
        static $symbol: offsim_process::libomp::Symbol = offsim_process::libomp::Symbol::new($real);

        unsafe extern "C" fn $name(
            ident: Ident,
            thread: i32,
            schedule: i32,
            last: *mut i32,
            lower: *mut $index,
            upper: *mut $index,
            stride: *mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            type Real = unsafe extern "C" fn(
                Ident,
                i32,
                i32,
                *mut i32,
                *mut $index,
                *mut $index,
                *mut $signed,
                $signed,
                $signed,
            );
            // SAFETY: the compiler passes valid pointers, and libomp's function has this type.
            unsafe {
                let chunk = match schedule & !SCHEDULE_MODIFIERS {
                    DISTRIBUTE_CHUNKED => Some(chunk.into()),
                    DISTRIBUTE => None,
                    _ => {
                        let real: Real = std::mem::transmute($symbol.get());
                        return real(
                            ident, thread, schedule, last, lower, upper, stride, step, chunk,
                        );
                    }
                };
                let share = share(
                    (*lower).into(),
                    (*upper).into(),
                    step.into(),
                    chunk,
                    team_number().into(),
                    team_count().into(),
                );
                WHOLE_SHARE.set(chunk.is_none().then_some((share.lower, share.upper)));
                (*lower, *upper, *stride) =
                    (share.lower as $index, share.upper as $index, share.stride as $signed);
                *last = share.has_last.into();
            }
        }
    };
}

static_init!(static_init_4, INIT_4 = c"__kmpc_for_static_init_4", i32, i32);
static_init!(static_init_4u, INIT_4U = c"__kmpc_for_static_init_4u", u32, i32);
static_init!(static_init_8, INIT_8 = c"__kmpc_for_static_init_8", i64, i64);
static_init!(static_init_8u, INIT_8U = c"__kmpc_for_static_init_8u", u64, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_teams_run_each_iteration_once() {
        for (trips, teams) in (0..20).flat_map(|trips| (1..8).map(move |teams| (trips, teams))) {
            for chunk in [None, Some(1), Some(3), Some(50)] {
                let (mut ran, mut lasts) = (Vec::new(), 0);
                for team in 0..teams {
                    let Share { mut lower, mut upper, stride, has_last } =
                        share(0, trips - 1, 1, chunk, team, teams);
                    let before = ran.len();
                    // The loop that clang generates.
                    while lower <= upper.min(trips - 1) {
                        ran.extend(lower..=upper.min(trips - 1));
                        (lower, upper) = (lower + stride, upper + stride);
                    }
                    assert_eq!(has_last, ran[before..].contains(&(trips - 1)));
                    lasts += i128::from(has_last);
                }
                ran.sort_unstable();
                assert_eq!(
                    (ran, lasts),
                    ((0..trips).collect(), trips.min(1)),
                    "{teams} teams, chunk {chunk:?}"
                );
            }
        }
    }
}
