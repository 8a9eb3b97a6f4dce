//! The code for real GPUs, and other people's, on the simulator as their driver. Nothing here runs on
//! hardware.

mod clients;
mod declarations;
mod launches;
mod openmp;
#[allow(dead_code, reason = "the other test programs use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod testbed;

use std::path::PathBuf;
use std::process::Command;

use support::{Run, Scratch, root};

const OFFSIM: &str = env!("CARGO_BIN_EXE_offsim");
const DRIVERS: [&str; 2] = ["cuda", "hsa"];

/// Something that `./dev setup` has unpacked.
fn unpacked(path: &str) -> PathBuf {
    let path = root().join("target").join(path);
    assert!(path.exists(), "{} is missing: run `./dev setup`", path.display());
    path
}

fn in_project(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

impl Scratch {
    /// `offsim run --driver DRIVER`, with words that are split at spaces, and then with `rest`.
    fn under(&self, driver: &str, words: &str, rest: &[&str]) -> Run {
        self.run(
            ["--driver", driver]
                .into_iter()
                .chain(words.split_whitespace())
                .chain(rest.iter().copied()),
        )
    }

    fn build_text(&self, compiler: &mut Command, name: &str) -> String {
        self.build(compiler, name).to_str().unwrap().into()
    }

    fn cubin(&self, source: &str) -> String {
        let ptxas = unpacked("cuda/nvidia/cu13/bin/ptxas");
        self.build_text(
            in_project(ptxas.to_str().unwrap()).args(["-arch", "sm_90", source]),
            "image.cubin",
        )
    }

    fn code_object(&self, source: &str, flags: &[&str]) -> String {
        let mut clang = in_project("clang-22");
        clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", source]).args(flags);
        self.build_text(&mut clang, "image.hsaco")
    }

    /// Runs one test of this executable again, under a driver, with [`inner_mode`] set.
    fn rerun(&self, test: &str, driver: &str, options: &[&str], mode: &str) -> Run {
        let mut command = self.offsim();
        command.args(["--driver", driver]).args(options).arg(std::env::current_exe().unwrap());
        let run = self.finish(
            command
                .args(["--exact", test])
                .env("INNER_MODE", mode)
                .env("OFFSIM_FUZZ_DEVICE", mode)
                .output()
                .unwrap(),
        );
        assert!(run.stdout.contains("running 1 test"), "{run:#?}");
        run
    }
}

fn inner_mode() -> Option<String> {
    std::env::var("INNER_MODE").ok()
}

impl Run {
    #[track_caller]
    fn assert_says(&self, text: &str) {
        self.assert_clean();
        assert!(self.stdout.contains(text), "{}", self.stdout);
    }

    #[track_caller]
    fn assert_fails(&self, status: i32, text: &str) {
        assert!(
            self.status == status && self.stderr.contains(text),
            "no `{text}`; exit {}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
    }
}
