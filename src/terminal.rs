//! Standard output and error. With either gone, the exit status and the report still tell.

use std::io::Write;

/// Writes a result.
pub fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// Writes a line to standard error, with its colours if that is a terminal that wants them.
pub fn tell(text: &str) {
    // In one piece, since other processes write there too.
    let line = match anstream::AutoStream::choice(&std::io::stderr()) {
        anstream::ColorChoice::Never => format!("{}\n", anstream::adapter::strip_str(text)),
        _ => format!("{text}\n"),
    };
    let _ = std::io::stderr().write_all(line.as_bytes());
}
