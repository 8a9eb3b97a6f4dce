//! Random maps, updates, reads and writes of one array, against a model that keeps two values for
//! each byte. Every bad read must be counted, and no other.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use offsim::sim::Dice;

use crate::support::{Clang, Scratch};

const N: usize = 700;
const SCRIPTS: u64 = 60;

/// When a byte was written, or `None` if it never was.
type Version = Option<u8>;

#[derive(Clone, Copy)]
struct Byte {
    host: Version,
    /// While it is mapped.
    device: Option<Version>,
    /// The value that the host should have, and has no way to get any more.
    lost: bool,
    /// Which side wrote last since the two were in step.
    ahead: Option<Side>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Device,
}

struct Model {
    dice: Dice,
    bytes: Vec<Byte>,
    mapped: Range<usize>,
    /// The host has replaced a value that only the device had.
    is_contested: bool,
    clock: u8,
    script: String,
    counts: BTreeMap<String, u64>,
}

impl Model {
    fn within(&mut self, range: &Range<usize>) -> Range<usize> {
        let start = range.start + self.dice.below(range.len());
        let most = if self.dice.one_in(2) { 9 } else { N };
        start..start + 1 + self.dice.below(most.min(range.end - start))
    }

    fn emit(&mut self, op: char, range: &Range<usize>) -> &mut [Byte] {
        self.clock += 1;
        writeln!(self.script, "{op} {} {} {}", range.start, range.len(), self.clock).unwrap();
        &mut self.bytes[range.clone()]
    }

    fn read(&mut self, op: char, range: &Range<usize>, verdict: fn(&Byte) -> Option<&'static str>) {
        let kinds: Vec<_> = self.emit(op, range).iter().filter_map(verdict).collect();
        kinds.into_iter().for_each(|kind| *self.counts.entry(kind.into()).or_default() += 1);
    }

    fn use_on_host(&mut self) {
        let (range, new) = (self.within(&(0..N)), Some(self.clock + 1));
        if self.dice.one_in(2) {
            return self.read('r', &range, |byte| match byte {
                Byte { lost: true, .. } | Byte { ahead: Some(Side::Device), .. } => {
                    Some("stale-on-host")
                }
                Byte { host: None, .. } => Some("uninitialized-read"),
                _ => None,
            });
        }
        self.is_contested |=
            self.bytes[range.clone()].iter().any(|it| it.ahead == Some(Side::Device));
        let op = ['w', 's'][self.dice.below(2)];
        for byte in self.emit(op, &range) {
            let ahead = byte.device.flatten().map(|_| Side::Host);
            *byte = Byte { host: new, lost: false, ahead, ..*byte };
        }
    }

    fn use_on_device(&mut self) {
        let (range, new) = (self.within(&self.mapped.clone()), Some(self.clock + 1));
        let op = ['R', 'R', 'W', 'S', 'U', 'V'][self.dice.below(6)];
        self.is_contested &= !("UV".contains(op) && range == self.mapped);
        match op {
            'R' => self.read('R', &range, |byte| match byte {
                Byte { device: Some(None), .. } => Some("uninitialized-read"),
                Byte { ahead: Some(Side::Host), .. } => Some("stale-on-device"),
                _ => None,
            }),
            'U' => self.emit('U', &range).iter_mut().for_each(upload),
            'V' => self.emit('V', &range).iter_mut().for_each(download),
            op => self
                .emit(op, &range)
                .iter_mut()
                .for_each(|byte| (byte.device, byte.ahead) = (Some(new), Some(Side::Device))),
        }
    }

    /// The life of one array, which has at most one mapping.
    fn round(&mut self) {
        (self.clock, self.is_contested) = (0, false);
        self.emit('N', &(0..N)).fill(Byte {
            host: Some(0),
            device: None,
            lost: false,
            ahead: None,
        });
        self.mapped = self.within(&(0..N));
        let mapped = self.mapped.clone();
        match self.dice.one_in(2) {
            true => self.emit('T', &mapped).iter_mut().for_each(upload),
            false => self.emit('A', &mapped).iter_mut().for_each(|byte| byte.device = Some(None)),
        }
        for _ in 0..self.dice.below(30) {
            if self.dice.one_in(3) { self.use_on_host() } else { self.use_on_device() }
        }
        let (op, is_contested) = (['F', 'D'][self.dice.below(2)], self.is_contested);
        for byte in self.emit(op, &mapped) {
            let lost = match op {
                'F' => byte.ahead == Some(Side::Host) && !is_contested,
                _ => byte.ahead == Some(Side::Device),
            };
            let host = if op == 'F' { byte.device.flatten() } else { byte.host };
            *byte = Byte { host, device: None, lost, ahead: None };
        }
        (0..6).for_each(|_| self.use_on_host());
    }
}

fn upload(byte: &mut Byte) {
    (byte.device, byte.ahead) = (Some(byte.host), None);
}

fn download(byte: &mut Byte) {
    (byte.host, byte.ahead) = (byte.device.flatten(), None);
}

#[test]
fn every_bad_read_is_counted_and_no_other() {
    let scratch = Scratch::new();
    let program = scratch
        .build(Clang::V22.checked("cc").args(["-O2", "tests/fixtures/value_script.c"]), "program");
    let mut totals = BTreeMap::<String, u64>::new();
    for seed in 0..SCRIPTS {
        let byte = Byte { host: None, device: None, lost: false, ahead: None };
        let (dice, script, counts) = (Dice::new(seed, "values"), String::new(), BTreeMap::new());
        let mut model = Model {
            dice,
            bytes: vec![byte; N],
            mapped: 0..0,
            is_contested: false,
            clock: 0,
            script,
            counts,
        };
        (0..8).for_each(|_| model.round());

        std::fs::write(scratch.path("script"), &model.script).unwrap();
        let mut command = scratch.offsim();
        command.args([
            "--device",
            ["sim:cuda", "sim:hsa"][seed as usize % 2],
            "--seed",
            &seed.to_string(),
        ]);
        command.arg(&program).stdin(std::fs::File::open(scratch.path("script")).unwrap());
        let (run, mut found) = (scratch.finish(command.output().unwrap()), BTreeMap::new());
        for finding in &run.report.findings {
            *found.entry(finding.kind.to_string()).or_default() += finding.count;
            *totals.entry(finding.kind.to_string()).or_default() += 1;
        }
        assert_eq!(found, model.counts, "seed {seed}:\n{}\n{}", model.script, run.stderr);
    }
    assert!(totals.len() == 3 && totals.values().all(|&count| count > SCRIPTS / 2), "{totals:?}");
}
