//! Totals by source line.

use std::collections::BTreeMap;
use std::fmt;

use crate::report::Place;
use crate::report::text::{printable, shorten};
use crate::timeline::{Action, Activity};

const COLUMNS: [&str; 5] = ["launches", "to device", "from device", "on devices", "filled"];

/// Launches and bytes by line, and each device's peak memory.
#[derive(Default)]
pub struct Summary {
    /// By file or function, and line. In the order of [`COLUMNS`].
    lines: BTreeMap<(String, Option<u32>), [u64; COLUMNS.len()]>,
    peaks: BTreeMap<u32, u64>,
}

impl Summary {
    /// A kernel counts even if it did not end.
    pub(super) fn count(&mut self, activity: &Activity, place: &Place, is_done: bool) {
        let column = match (activity.action, activity.device) {
            (Action::Kernel, _) => 0,
            _ if !is_done => return,
            (Action::Copy(None), Some(_)) => 1,
            (Action::Copy(Some(_)), None) => 2,
            (Action::Copy(Some(_)), Some(_)) => 3,
            (Action::Fill, _) => 4,
            _ => return,
        };
        let name = place.file.as_ref().or(place.function.as_ref()).cloned().unwrap_or_default();
        self.lines.entry((name, place.line)).or_default()[column] += activity.bytes.unwrap_or(1);
    }

    pub(super) fn note_memory(&mut self, device: u32, bytes: u64) {
        let peak = self.peaks.entry(device).or_default();
        *peak = bytes.max(*peak);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = std::array::from_fn(|column| self.lines.values().map(|it| it[column]).sum());
        let label = |(name, line): &(String, Option<u32>)| match line {
            Some(line) => format!("{}:{line}", shorten(name)),
            None if name.is_empty() => "unknown".into(),
            None => printable(name),
        };
        let rows = self.lines.iter().map(|(key, counts)| (label(key), *counts));
        let rows = rows
            .chain([("total".into(), total)])
            .map(|(label, it)| (label, it.map(|it| it.to_string())));
        let rows: Vec<_> =
            [("line".into(), COLUMNS.map(String::from))].into_iter().chain(rows).collect();
        let labels = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);

        write!(f, "offsim: launches and bytes moved, by source line")?;
        for (label, cells) in &rows {
            write!(f, "\n  {label:labels$}")?;
            for (column, cell) in cells.iter().enumerate() {
                let width = rows.iter().map(|(_, it)| it[column].len()).max().unwrap_or(0);
                write!(f, "  {cell:>width$}")?;
            }
        }
        if self.peaks.is_empty() {
            write!(f, "\noffsim: peak device memory: 0 bytes")?;
        }
        self.peaks.iter().try_for_each(|(device, peak)| {
            write!(f, "\noffsim: peak device memory: {peak} bytes on device {device}")
        })
    }
}
