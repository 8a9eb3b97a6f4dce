//! The same binary on LLVM's host plugin and under `offsim run`, in turn. `./dev bench` runs it.
//!
//! Its arguments are the sections to run, and `OFFSIM` is the command to measure.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 9;
/// For the sections that take minutes.
const FEW_ROUNDS: usize = 3;
const WORKLOADS: [&str; 15] = [
    "startup",
    "launch",
    "launch_with_maps",
    "launch_teams",
    "nowait_chain",
    "map_unmap",
    "deep_copy",
    "is_present",
    "is_present_2_threads",
    "memset_small",
    "memset_large",
    "memcpy_small",
    "memcpy_large",
    "memcpy_rect",
    "stream_triad",
];
/// The workloads of `checked_cost.c` that print seconds, and those that print MiB.
const CHECKED_TIMES: [&str; 5] =
    ["host_loop", "host_loop_in_flight", "team_in_flight", "host_loop_mapped", "kernel_in_flight"];
const CHECKED_SIZES: [&str; 4] =
    ["memory", "memory_undefined", "memory_of_100000_small", "memory_of_1000_guarded"];

#[derive(Clone, Copy)]
enum Side {
    Llvm,
    Offsim,
}

#[derive(Clone, Copy, Debug)]
enum Build {
    Plain,
    Checked,
}

#[derive(Clone, Copy)]
enum Crowd {
    Alone,
    OneCore,
    FourCopies,
}

fn offsim() -> OsString {
    std::env::var_os("OFFSIM").expect("OFFSIM names the command to measure")
}

fn build(name: &str, build: Build, folder: &Path) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(name).with_extension("c");
    let program = folder.join(format!("{name}-{build:?}"));
    let (compiler, arguments) = match build {
        Build::Plain => {
            ("clang-22".into(), &["-fopenmp", "-fopenmp-targets=x86_64-unknown-linux-gnu"][..])
        }
        Build::Checked => (offsim(), &["cc"][..]),
    };
    let mut compiler = Command::new(compiler);
    compiler.args(arguments).args(["-fopenmp-version=60", "-O2", "-g"]);
    compiler.args(["-Wl,-rpath,/usr/lib/llvm-22/lib", "-o"]).args([&program, &source]);
    assert!(compiler.status().expect("the compiler is installed").success());
    program
}

fn command(program: &Path, side: Side, crowd: Crowd) -> Command {
    let mut words = Vec::<OsString>::new();
    if let Crowd::OneCore = crowd {
        words.extend(["taskset", "--cpu-list", "0"].map(OsString::from));
    }
    if let Side::Offsim = side {
        words.extend([offsim(), "run".into(), "--no-config".into(), "--".into()]);
    }
    words.push(program.into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// What a workload prints: as a rule, the seconds for each operation. Of several copies, the mean.
fn measure(program: &Path, side: Side, crowd: Crowd, workload: &str, scale: u32) -> f64 {
    let mut command = command(program, side, crowd);
    command.args([workload, &scale.to_string()]).stdout(Stdio::piped());
    let (copies, start) = (if let Crowd::FourCopies = crowd { 4 } else { 1 }, Instant::now());
    let children: Vec<_> = (0..copies).map(|_| command.spawn().expect("it starts")).collect();
    let time = |child: Child| {
        let output = child.wait_with_output().expect("it ends");
        assert!(output.status.success(), "{command:?} has failed");
        let printed = String::from_utf8_lossy(&output.stdout);
        // Start-up prints nothing, and is timed from outside.
        let printed = printed.split_whitespace().last().map(|it| it.parse().expect("a time"));
        printed.unwrap_or(start.elapsed().as_secs_f64())
    };
    children.into_iter().map(time).sum::<f64>() / f64::from(copies)
}

/// The medians of the first time, the second and their ratio.
fn medians(rounds: usize, pair: impl Fn() -> (f64, f64)) -> [f64; 3] {
    let rows: Vec<_> = (0..rounds).map(|_| pair()).map(|(a, b)| [a, b, a / b]).collect();
    std::array::from_fn(|column| {
        let mut values: Vec<_> = rows.iter().map(|row| row[column]).collect();
        values.sort_by(f64::total_cmp);
        values[rounds / 2]
    })
}

fn compare(program: &Path, crowd: Crowd, workload: &str, rounds: usize) -> [f64; 3] {
    let on = |side| measure(program, side, crowd, workload, 1);
    medians(rounds, || (on(Side::Llvm), on(Side::Offsim)))
}

fn speed(program: &Path) {
    println!("\n{:<22}{:>12}{:>12}{:>10}", "workload", "LLVM, us", "offsim, us", "speed-up");
    let row = |workload| {
        let [llvm, ours, ratio] = compare(program, Crowd::Alone, workload, ROUNDS);
        println!("{workload:<22}{:>12.2}{:>12.2}{ratio:>10.2}", llvm * 1e6, ours * 1e6);
        ratio.ln()
    };
    let mean = WORKLOADS.map(row).iter().sum::<f64>() / WORKLOADS.len() as f64;
    println!("{:<46}{:>10.2}", "geometric mean", mean.exp());
}

fn crowded(program: &Path) {
    println!("\n{:<22}{:>12}{:>12}", "speed-up with", "one core", "four copies");
    for workload in WORKLOADS {
        let [pinned, four] = [Crowd::OneCore, Crowd::FourCopies]
            .map(|crowd| compare(program, crowd, workload, FEW_ROUNDS)[2]);
        println!("{workload:<22}{pinned:>12.2}{four:>12.2}");
    }
}

fn scaling(program: &Path) {
    println!("\noffsim's time for each operation at ten times the size, over that at the usual");
    for workload in &WORKLOADS[1..] {
        let at = |scale| measure(program, Side::Offsim, Crowd::Alone, workload, scale);
        println!("{workload:<22}{:>12.2}", medians(FEW_ROUNDS, || (at(10), at(1)))[2]);
    }
}

fn footprint(folder: &Path) {
    println!();
    for name in ["footprint", "small_allocations"] {
        let mut command = command(&build(name, Build::Plain, folder), Side::Offsim, Crowd::Alone);
        assert!(command.status().expect("it starts").success());
    }
}

fn checked(operations: &Path, folder: &Path) {
    let alone = |program: &Path, side, workload| measure(program, side, Crowd::Alone, workload, 1);
    let (hooked, triad) = (build("offload_ops", Build::Checked, folder), "stream_triad");
    let pair = || (alone(&hooked, Side::Offsim, triad), alone(operations, Side::Llvm, triad));
    println!("\na checked build's time, over a plain one's on LLVM");
    println!("{triad:<24}{:>10.2}", medians(ROUNDS, pair)[2]);

    let [hooked, plain] =
        [Build::Checked, Build::Plain].map(|kind| build("checked_cost", kind, folder));
    let pair =
        |workload| (alone(&hooked, Side::Offsim, workload), alone(&plain, Side::Offsim, workload));
    println!("\na checked build's time, over a plain one's on offsim");
    for workload in CHECKED_TIMES {
        println!("{workload:<24}{:>10.2}", medians(ROUNDS, || pair(workload))[2]);
    }
    println!("\nthe checker's memory, in MiB");
    for workload in CHECKED_SIZES {
        let (with, without) = pair(workload);
        println!("{workload:<24}{:>10.1}", with - without);
    }
}

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let operations = build("offload_ops", Build::Plain, folder.path());
    // cargo adds `--bench`.
    for section in std::env::args().skip(1).filter(|word| !word.starts_with('-')) {
        match &*section {
            "speed" => speed(&operations),
            "crowded" => crowded(&operations),
            "scaling" => scaling(&operations),
            "footprint" => footprint(folder.path()),
            "checked" => checked(&operations, folder.path()),
            _ => panic!("there is no section `{section}`"),
        }
    }
}
