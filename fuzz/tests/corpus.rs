//! Replays each committed input, as a test named `TARGET/FILE`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use offsim_fuzz::TARGETS;

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus")
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn each_target_has_a_corpus_and_an_executable() {
    let targets: BTreeSet<_> = TARGETS.iter().map(|&(name, _)| name.to_owned()).collect();
    assert_eq!(names_in(&corpus()), targets, "the corpus folders are not the targets");
    for name in &targets {
        assert!(!names_in(&corpus().join(name)).is_empty(), "the corpus of `{name}` is empty");
    }
    let manifest: toml::Table = include_str!("../Cargo.toml").parse().unwrap();
    let executables = manifest["bin"].as_array().unwrap().iter();
    let executables: BTreeSet<_> =
        executables.map(|bin| bin["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!(executables, targets, "the executables in Cargo.toml are not the targets");
}

fn main() {
    let mut trials = vec![Trial::test("each_target_has_a_corpus_and_an_executable", || {
        each_target_has_a_corpus_and_an_executable();
        Ok(())
    })];
    for &(target, run) in TARGETS {
        for file in names_in(&corpus().join(target)) {
            let path = corpus().join(target).join(&file);
            trials.push(Trial::test(format!("{target}/{file}"), move || {
                run(&fs::read(path)?);
                Ok(())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
