//! The child process.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use offsim_reference::{Answer, Op};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

use super::BEGIN;
use super::client::Client;

/// Loads the library at `path`, and performs operations for the parent until that is done.
///
/// # Safety
/// The library is trusted code, and standard input is the socket of a [`Library`](super::Library).
pub unsafe fn serve(path: &Path) -> std::io::Result<()> {
    // A hung child must not outlive its parent, and shrinking a crash must not fill a disk.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let lines = BufReader::new(socket.try_clone()?).lines();
    let mut say = |line: String| socket.write_all((line.replace('\n', " ") + "\n").as_bytes());

    // SAFETY: as this function requires.
    let mut client = match unsafe { Client::load(path) } {
        Ok(client) => client,
        Err(reason) => return say(format!("error {reason}")),
    };
    // This process will be killed, and libomp would leave the file behind.
    offsim_process::libomp::remove_registration_file(std::process::id());
    say(format!("ready {}", client.traits))?;
    for line in lines {
        let answer = match line?.as_str() {
            BEGIN => {
                client.restart();
                Answer::Done
            }
            line => match line.parse::<Op>() {
                // SAFETY: the parent sends only what `Subject::perform` allows.
                Ok(op) => unsafe { client.perform(&op) },
                Err(reason) => Answer::Broke(reason),
            },
        };
        say(answer.to_string())?;
    }
    Ok(())
}
