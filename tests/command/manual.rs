//! The manual's commands and examples, run as they are printed.

use std::fmt::Write;

use offsim_check::Kind;

use crate::support::{Clang, Scratch, root};
use crate::{assert_valid, text, troubles};

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join(name)).unwrap()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |it| it.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_readmes_commands_work() {
    let (readme, scratch) = (page("README.md"), Scratch::new());
    std::fs::copy(root().join("examples/saxpy.c"), scratch.path("app.c")).unwrap();
    std::os::unix::fs::symlink(root().join("examples"), scratch.path("examples")).unwrap();
    let lines = blocks(&readme, "sh").flat_map(str::lines);
    let commands: Vec<_> = lines.filter_map(|line| line.strip_prefix("offsim ")).collect();
    assert!(commands.len() >= 6);
    for line in commands {
        let (words, remark) = line.split_once('#').unwrap_or((line, ""));
        let mut command = scratch.command();
        let output = command.current_dir(scratch.path("")).args(words.split_whitespace()).output();
        let (output, status) = (output.unwrap(), if remark.contains("exits 66") { 66 } else { 0 });
        assert_eq!(output.status.code(), Some(status), "{line}\n{}", text(&output.stderr));
    }
}

/// A diff's lines before or after it is applied.
fn side(diff: &str, sign: char) -> String {
    diff.lines()
        .filter_map(|line| line.strip_prefix([' ', sign]))
        .map(|it| format!("{it}\n"))
        .collect()
}

#[test]
fn each_kinds_example_has_that_finding_and_its_fix_has_none() {
    let (findings, scratch) = (page("docs/findings.md"), Scratch::new());
    let mut source =
        "#include <omp.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
         #include <sys/mman.h>\nint main(int argc, char **argv) {\n"
            .to_owned();
    let mut runs = Vec::new();
    for &kind in Kind::ALL {
        let section =
            findings.split_once(&format!("\n### `{kind}`")).expect("each kind is there").1;
        let section =
            section.split("\n#").take_while(|it| !it.starts_with('#')).collect::<Vec<_>>();
        let section = section.join("\n#");
        let Some(diff) = blocks(&section, "diff").next() else {
            // It takes a GPU's image, and `tests/drivers` has its examples.
            assert_eq!(kind, Kind::InvalidLaunch);
            continue;
        };
        let options = diff.lines().next().and_then(|it| it.strip_prefix(" // offsim run "));
        for sign in ['-', '+'] {
            let name = format!("{kind}{sign}");
            writeln!(source, "if (!strcmp(argv[1], \"{name}\")) {{\n{}}}", side(diff, sign))
                .unwrap();
            runs.push((name, options.unwrap_or("").to_owned(), (sign == '-').then_some(kind)));
        }
    }
    std::fs::write(scratch.path("examples.c"), source + "}\n").unwrap();
    let program = scratch
        .build(Clang::V22.checked("cc").arg("-O0").arg(scratch.path("examples.c")), "examples");
    for (name, options, kind) in runs {
        let run = scratch.run(options.split_whitespace().chain([program.to_str().unwrap(), &name]));
        assert_eq!(run.report.findings.first().map(|it| it.kind), kind, "{name}: {}", run.stderr);
        assert!(kind.is_some() || run.status == 0, "{name}: {}", run.stderr);
    }
}

#[test]
fn the_files_of_the_ci_page_are_valid() {
    let (ci, scratch) = (page("docs/ci.md"), Scratch::new());
    let [suppressions, settings] = blocks(&ci, "toml").collect::<Vec<_>>()[..] else { panic!() };
    std::fs::write(scratch.path("offsim.toml"), settings).unwrap();
    std::fs::write(scratch.path("offsim-suppressions.toml"), suppressions).unwrap();
    let run = troubles(&scratch, "", "leak");
    assert_eq!((run.status, run.report.unused_suppressions.len()), (66, 2), "{}", run.stderr);

    std::fs::write(scratch.path("workflow.yml"), blocks(&ci, "yaml").next().unwrap()).unwrap();
    assert_valid(&scratch.path("workflow.yml"), ["--builtin-schema", "github-workflows"]);
}

#[test]
fn every_page_is_listed_and_every_link_leads_somewhere() {
    let readme = page("README.md");
    let pages = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let pages: Vec<_> = pages.map(|name| format!("docs/{}", name.display())).collect();
    for name in pages.iter().map(String::as_str).chain(["README.md"]) {
        assert!(name == "README.md" || readme.contains(&format!("]({name})")), "{name}");
        let prose: String = page(name).split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = root().join(name);
            let target = if file.is_empty() { own } else { own.with_file_name(file) };
            let is_it = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                line.starts_with('#') && words.replace(['`', ',', '.', '\''], "") == anchor
            };
            let has_anchor = || std::fs::read_to_string(&target).unwrap().lines().any(is_it);
            let exists = target.exists() && (anchor.is_empty() || has_anchor());
            assert!(exists || link.starts_with("http"), "{name}: {link}");
        }
    }
}
