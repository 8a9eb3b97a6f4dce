//! Builds each program in `tests/cases` and `tests/programs` with clang 19 and 22, and runs it
//! on `sim:cuda` and `sim:hsa`. On the latter a correct one runs under late and random schedules.
//!
//! Comments at the top of a program say what to do with it:
//!
//! - `// expect: KIND` is its first finding, on the line marked `<- here`. The text of the report
//!   is a snapshot. Without it, the program must exit 0 with nothing reported.
//! - `// flags: ...` go to the compiler.
//! - `// not on hsa: WHY` is for what depends on the alignment.
//! - `// clang: 22` is for what clang 19 cannot build.

mod support;

use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use support::{Clang, Scratch, line_of, root};

const FOLDERS: [&str; 3] = ["tests/cases", "tests/programs/pass", "tests/programs/fail"];

fn main() {
    let mut trials = Vec::new();
    for folder in FOLDERS {
        let mut names: Vec<_> = root()
            .join(folder)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        assert!(!names.is_empty(), "{folder} has no programs");
        names.sort();
        for source in names.into_iter().map(|name| Path::new(folder).join(name)) {
            let only = directive(&source, "clang");
            for clang in [Clang::V22, Clang::V19] {
                if only.as_ref().is_none_or(|only| *only == (clang as u32).to_string()) {
                    trials.push(trial(source.clone(), clang));
                }
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn text_of(source: &Path) -> String {
    std::fs::read_to_string(root().join(source)).unwrap()
}

fn directive(source: &Path, name: &str) -> Option<String> {
    text_of(source)
        .lines()
        .find_map(|line| Some(line.strip_prefix(&format!("// {name}: "))?.to_owned()))
}

fn trial(source: PathBuf, clang: Clang) -> Trial {
    Trial::test(format!("{} clang-{}", source.display(), clang as u32), move || {
        check(&source, clang);
        Ok(())
    })
}

fn check(source: &Path, clang: Clang) {
    let scratch = Scratch::new();
    let mut compiler = clang.command();
    if source.extension().unwrap() == "cpp" {
        compiler.arg("--driver-mode=g++");
    }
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
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(source.file_stem().unwrap().to_str().unwrap(), run.stderr);
        });
    }
}
