//! The command on its own: moved, without compilers, under limits, and beside other users.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Scratch, root};
use crate::{TROUBLES, assert_refused, text};

#[test]
fn a_copy_in_a_folder_with_a_space_needs_nothing_beside_it() {
    let scratch = Scratch::new();
    let home = scratch.path("my home");
    std::fs::create_dir(&home).unwrap();
    // A child of ours would keep our descriptor of the copy open, which could then not be started.
    let sources = [env!("CARGO_BIN_EXE_offsim").into(), root().join("examples/stale_result.c")];
    assert!(Command::new("cp").args(sources).arg(&home).status().unwrap().success());
    let mut command = Command::new(home.join("offsim"));
    command
        .env_clear()
        .envs([("HOME", &home), ("TMPDIR", &scratch.path(""))])
        .env("PATH", "/usr/bin");
    let output = command.current_dir(&home).args(["run", "stale_result.c"]).output().unwrap();
    assert_eq!(output.status.code(), Some(66), "{}", text(&output.stderr));
}

#[test]
fn the_doctor_tries_each_compiler_and_says_what_is_wrong() {
    let scratch = Scratch::new();
    let doctor = |variables: &[(&str, &str)]| {
        let mut command = scratch.command();
        command.current_dir(scratch.path("")).arg("doctor").envs(variables.iter().copied());
        command.output().map(|it| (it.status.code(), text(&it.stdout))).unwrap()
    };
    let (status, printed) = doctor(&[]);
    assert!(status == Some(0) && printed.matches("and a bug is found").count() == 3, "{printed}");

    std::fs::write(scratch.path("offsim.toml"), "suppressions = 'gone.toml'").unwrap();
    let (status, printed) = doctor(&[("OFFSIM_CLANG", "gcc"), ("OFFSIM_FLANG", "no-such-flang")]);
    assert_eq!(status, Some(2));
    for line in ["FAILED  C ", "install clang-22", "no-such-flang, which is not there", "gone.toml"]
    {
        assert!(printed.contains(line), "{printed}");
    }
}

#[test]
fn bash_completes_subcommands_and_options() {
    let script = r#"eval "$("$0" completions bash)"
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _offsim offsim "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
        try offsim d; try offsim run --sa; try offsim ask"#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_offsim")]).output();
    assert_eq!(text(&output.unwrap().stdout), "diff devices doctor\n--sarif\n\n");
}

#[test]
fn other_users_cannot_reach_the_cache_the_journal_or_device_memory() {
    let scratch = Scratch::new();
    let (open, temporary) = (scratch.path("open"), scratch.path("tmp"));
    for (folder, mode) in [(&open, 0o777), (&temporary, 0o1777)] {
        std::fs::create_dir(folder).unwrap();
        std::fs::set_permissions(folder, PermissionsExt::from_mode(mode)).unwrap();
    }
    let script = r#""$0" stuck_host & until [ -e /proc/$!/fd/700 ]; do sleep 0.02; done; sleep 0.1
        stat -L -c %a /proc/$!/fd/700 "$TMPDIR"/offsim-* "$TMPDIR"/offsim-cache-*/*; kill $!"#;
    let mut command = scratch.offsim();
    command.envs([("XDG_CACHE_HOME", &open), ("HOME", &open), ("TMPDIR", &temporary)]);
    let run = scratch.finish(command.args(["sh", "-c", script, &TROUBLES]).output().unwrap());
    assert_eq!(run.stdout, "600\n700\n700\n700\n", "{}", run.stderr);
}

#[test]
fn device_memory_needs_no_room_in_dev_shm() {
    let script = r#"mount -t tmpfs -o size=64k none /dev/shm && exec "$0" large"#;
    Scratch::new().run(["unshare", "-rm", "sh", "-c", script, &TROUBLES]).assert_clean();
}

#[test]
fn a_limit_is_either_met_or_named() {
    let under = |limit: &str| {
        let script = format!(r#"ulimit {limit}; exec "$0" large"#);
        Scratch::new().run(["sh", "-c", &script, &TROUBLES])
    };
    under("-n 64").assert_clean();
    for limit in ["-v", "-d", "-f"] {
        assert_refused(&under(&format!("{limit} 1000000")), limit);
    }
}
