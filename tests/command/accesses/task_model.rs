//! Random trees of tasks, against a graph of what OpenMP orders. A race must be reported exactly if
//! the graph has one, under any schedule.

use std::collections::BTreeSet;
use std::fmt::Write;

use offsim::sim::Dice;
use offsim_check::Kind;

use crate::support::{Clang, Scratch};

const TREES: u64 = 200;
const IN: usize = 1;
const OUT: usize = 2;

/// The accesses that happen before some point, by number.
type Past = BTreeSet<usize>;

struct Access {
    cell: usize,
    is_write: bool,
    is_deferred: bool,
    past: Past,
}

struct Child {
    kind: usize,
    token: usize,
    /// As of its end.
    past: Past,
}

#[derive(Default)]
struct Task {
    past: Past,
    children: Vec<Child>,
}

struct Model {
    dice: Dice,
    script: String,
    accesses: Vec<Access>,
}

impl Task {
    fn after(&self, kind: usize, token: usize) -> Past {
        let conflicts =
            |it: &&Child| it.token == token && kind.min(it.kind) >= IN && kind.max(it.kind) == OUT;
        self.children
            .iter()
            .filter(conflicts)
            .flat_map(|it| &it.past)
            .chain(&self.past)
            .copied()
            .collect()
    }
}

impl Model {
    fn access(&mut self, past: &mut Past, op: char, cell: usize) {
        let (is_write, is_deferred) = ("wWK".contains(op), "RW".contains(op));
        self.accesses.push(Access { cell, is_write, is_deferred, past: past.clone() });
        past.insert(self.accesses.len() - 1);
    }

    /// Gives what all the tasks that it creates have done by their ends, and theirs.
    fn block(&mut self, task: &mut Task, depth: usize) -> Past {
        let mut descendants = Past::new();
        for _ in 0..2 + self.dice.below(5 - depth) {
            let ops = if depth < 2 { "rwKRWWaddttg" } else { "rwRWad" };
            let op = ops.as_bytes()[self.dice.below(ops.len())] as char;
            let (cell, kind) = (self.dice.below(3), [0, IN, OUT, OUT][self.dice.below(4)]);
            let token = if self.dice.one_in(5) { self.dice.below(3) } else { cell };
            write!(self.script, "{op}{cell}{kind}{token}").unwrap();
            match op {
                'r' | 'w' | 'K' => self.access(&mut task.past, op, cell),
                'a' => task.past.extend(task.children.iter().flat_map(|child| &child.past)),
                'd' => task.past = task.after(kind, token),
                'g' => {
                    let inside = self.block(task, depth + 1);
                    task.past.extend(inside);
                }
                _ => {
                    let mut child = Task { past: task.after(kind, token), children: Vec::new() };
                    match op {
                        't' => descendants.extend(self.block(&mut child, depth + 1)),
                        _ => self.access(&mut child.past, op, cell),
                    }
                    descendants.extend(&child.past);
                    task.children.push(Child { kind, token, past: child.past });
                }
            }
        }
        self.script += "}000";
        descendants
    }

    fn has_race(&self) -> bool {
        self.accesses.iter().enumerate().any(|(index, later)| {
            self.accesses[..index].iter().enumerate().any(|(number, earlier)| {
                earlier.cell == later.cell
                    && (earlier.is_write || later.is_write)
                    && (earlier.is_deferred || later.is_deferred)
                    && !later.past.contains(&number)
            })
        })
    }
}

#[test]
fn a_race_is_reported_exactly_if_there_is_one() {
    let scratch = Scratch::new();
    let program = scratch
        .build(Clang::V22.checked("cc").args(["-O2", "tests/fixtures/task_script.c"]), "program");
    let mut races = 0;
    for seed in 0..TREES {
        let mut model =
            Model { dice: Dice::new(seed, "tasks"), script: String::new(), accesses: Vec::new() };
        model.block(&mut Task::default(), 0);
        let (schedule, threads) =
            ([0, 0, 1, seed][seed as usize % 4].to_string(), (1 + seed % 3).to_string());
        let run =
            scratch.run(["--seed", &schedule, program.to_str().unwrap(), &model.script, &threads]);
        let kinds: BTreeSet<_> =
            run.report.findings.iter().map(|it| it.kind == Kind::UnsynchronizedAccess).collect();
        let wanted =
            if model.has_race() { (66, BTreeSet::from([true])) } else { (0, BTreeSet::new()) };
        assert_eq!(
            (run.status, kinds),
            wanted,
            "--seed {schedule} {} {threads}\n{}",
            model.script,
            run.stderr
        );
        races += u64::from(model.has_race());
    }
    assert!((TREES / 4..TREES * 3 / 4).contains(&races), "{races}");
}
