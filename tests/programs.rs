//! Builds each program in `tests/cases` and `tests/programs` with clang 19 and 22, and runs it
//! on `sim:cuda` and `sim:hsa`. On the latter a correct one runs under late and random schedules.
//! Those in `tests/checked` are built with `offsim cc` instead, and the other correct ones as well.
//! Those in `tests/fortran` are built with `offsim fortran`, and their comments start with `!`.
//!
//! Comments at the top of a program say what to do with it:
//!
//! - `// expect: KIND` is its first finding, on the line marked `<- here`. The text of the report
//!   is a snapshot. Without it, the program must exit 0 with nothing reported.
//! - `// flags: ...` go to the compiler.
//! - `// not on hsa: WHY` is for what depends on the alignment.
//! - `// not checked: WHY` is for a correct one that reads stale or fresh memory on purpose.
//! - `// clang: 22` is for what clang 19 cannot build.

mod support;

use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use support::{Clang, Scratch, fortran, line_of, root};

const CHECKED_ONLY: &str = "tests/checked";
const FORTRAN: &str = "tests/fortran";
const FOLDERS: [&str; 5] =
    ["tests/cases", "tests/programs/pass", "tests/programs/fail", CHECKED_ONLY, FORTRAN];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Build {
    Plain,
    /// At this level of optimization.
    Checked(usize),
}

fn main() {
    let mut trials = Vec::new();
    for folder in FOLDERS {
        let entries = root().join(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        assert!(!names.is_empty(), "{folder} has no programs");
        names.sort();
        for source in names.into_iter().map(|name| Path::new(folder).join(name)) {
            let only = directive(&source, "clang");
            let builds = builds(&source).into_iter().filter(|&(clang, _)| {
                only.as_ref().is_none_or(|only| *only == (clang as u32).to_string())
            });
            trials.extend(builds.map(|(clang, build)| trial(source.clone(), clang, build)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Checked builds at all levels by both compilers would take too long, so the name chooses among them.
fn builds(source: &Path) -> Vec<(Clang, Build)> {
    let number: usize =
        source.as_os_str().as_encoded_bytes().iter().map(|&byte| usize::from(byte)).sum();
    let checked = |clang, shift| (clang, Build::Checked((number + shift) % 4));
    if source.starts_with(FORTRAN) {
        return vec![checked(Clang::V22, 0)];
    }
    if source.starts_with(CHECKED_ONLY) {
        let with_19 = number.is_multiple_of(5).then(|| checked(Clang::V19, 2));
        return [checked(Clang::V22, 0)].into_iter().chain(with_19).collect();
    }
    let is_clean = ["expect", "not checked"].iter().all(|name| directive(source, name).is_none());
    let plain = [(Clang::V22, Build::Plain), (Clang::V19, Build::Plain)];
    plain.into_iter().chain(is_clean.then(|| checked(Clang::V22, 0))).collect()
}

fn text_of(source: &Path) -> String {
    std::fs::read_to_string(root().join(source)).unwrap()
}

fn directive(source: &Path, name: &str) -> Option<String> {
    let start = format!("{} {name}: ", if source.starts_with(FORTRAN) { "!" } else { "//" });
    text_of(source).lines().find_map(|line| Some(line.strip_prefix(&start)?.to_owned()))
}

fn trial(source: PathBuf, clang: Clang, build: Build) -> Trial {
    let how = match build {
        Build::Plain => String::new(),
        Build::Checked(level) => format!(" checked -O{level}"),
    };
    let compiler = if source.starts_with(FORTRAN) { "flang" } else { "clang" };
    Trial::test(format!("{} {compiler}-{}{how}", source.display(), clang as u32), move || {
        check(&source, clang, build);
        Ok(())
    })
}

fn check(source: &Path, clang: Clang, build: Build) {
    let (scratch, is_cxx) = (Scratch::new(), source.extension().unwrap() == "cpp");
    let mut compiler = match build {
        Build::Plain => clang.command(),
        Build::Checked(_) if source.starts_with(FORTRAN) => fortran(&scratch),
        Build::Checked(_) => clang.checked(if is_cxx { "c++" } else { "cc" }),
    };
    match build {
        Build::Plain => compiler.args(is_cxx.then_some("--driver-mode=g++")),
        Build::Checked(level) => compiler.arg(format!("-O{level}")),
    };
    compiler.arg(source).args(directive(source, "flags").unwrap_or_default().split_whitespace());
    let program = scratch.build(&mut compiler, "program");
    let run = scratch.run([&program]);
    let suits_hsa = directive(source, "not on hsa").is_none();
    let on_hsa = |options: &[&str]| {
        scratch.run([&["--device", "sim:hsa"], options, &[program.to_str().unwrap()]].concat())
    };

    let Some(kind) = directive(source, "expect") else {
        run.assert_clean();
        if !suits_hsa {
            return;
        }
        let seeded = on_hsa(&["--seed", "1", "--seeds", "3"]);
        let is_clean = seeded.status == 0 && seeded.report.findings.is_empty();
        return assert!(is_clean && seeded.report.seeds.len() == 3, "{seeded:#?}");
    };
    if suits_hsa {
        assert_eq!(on_hsa(&[]).first_finding(), run.first_finding());
    }
    let line = line_of(source, "<- here");
    assert_eq!(run.status, if kind == "leak" { 0 } else { 66 }, "{}", run.stderr);
    assert_eq!(run.first_finding(), Some((kind, line)), "{}", run.stderr);
    assert_eq!(
        run.report.findings[0].place.file.as_deref().map(Path::new),
        Some(&*root().join(source))
    );
    if clang == Clang::V22 {
        // How often a parallel kernel meets a bug can depend on its threads.
        let text = run.stderr.split("\noffsim: the ").next().unwrap_or_default().trim_end();
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(source.file_stem().unwrap().to_str().unwrap(), text);
        });
    }
}
