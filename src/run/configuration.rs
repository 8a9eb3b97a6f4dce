//! `offsim.toml`: options of `offsim run` that a project keeps.
//!
//! Each key is an option's name. It becomes an argument, so the two cannot mean different things.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use offsim_check::Kind;
use offsim_check::report::Level;
use offsim_conformance::Toml;
use toml::{Spanned, Value};

use super::Options;
use crate::text_file;

const FILE_NAME: &str = "offsim.toml";
const LEVELS: [(&str, Level); 3] =
    [("allow", Level::Allow), ("warn", Level::Warn), ("deny", Level::Deny)];
/// The command line adds to these, and replaces the others.
const CUMULATIVE: [&str; 4] = ["allow", "warn", "deny", "suppressions"];
const ONLY_ON_THE_COMMAND_LINE: [&str; 3] = ["config", "no-config", "help"];

/// An option of the file, as arguments.
struct Setting {
    id: clap::Id,
    arguments: Vec<OsString>,
}

fn command() -> Command {
    Options::augment_args(Command::new("offsim run").no_binary_name(true))
}

/// The options of the command line, completed from the file.
pub fn apply(given: &Options) -> Result<Options> {
    let path = given.config.clone().or_else(|| (!given.no_config).then(nearest).flatten());
    let settings = path.as_deref().map(read).transpose()?.unwrap_or_default();
    // The first two are `offsim run`.
    let own = || std::env::args_os().skip(2);
    let mut matches = command().try_get_matches_from(own())?;
    if !settings.is_empty() {
        let applies = |Setting { id, .. }: &Setting| {
            CUMULATIVE.contains(&id.as_str())
                || matches.value_source(id.as_str()) != Some(ValueSource::CommandLine)
        };
        let added = settings.into_iter().filter(applies).flat_map(|it| it.arguments);
        matches = command().try_get_matches_from(added.chain(own()))?;
    }
    let mut options = Options::from_arg_matches(&matches)?;
    (options.config, options.levels) = (path, levels(&matches));
    Ok(options)
}

/// Reads the file that a run in this folder would, and those that it names.
pub fn check() -> Result<String> {
    let Some(path) = nearest() else { return Ok(format!("no {FILE_NAME}")) };
    let arguments = read(&path)?.into_iter().flat_map(|it| it.arguments).chain(["app".into()]);
    let options = Options::from_arg_matches(&command().try_get_matches_from(arguments)?)?;
    options.machine()?;
    options.policy()?;
    Ok(format!("{} is valid", path.display()))
}

fn levels(matches: &ArgMatches) -> Vec<(Kind, Level)> {
    let positioned = LEVELS.into_iter().flat_map(|(name, level)| {
        let kinds = matches.get_many::<Kind>(name).into_iter().flatten();
        matches.indices_of(name).into_iter().flatten().zip(kinds.map(move |&kind| (kind, level)))
    });
    positioned.collect::<BTreeMap<_, _>>().into_values().collect()
}

fn nearest() -> Option<PathBuf> {
    // In a folder such as /tmp, anyone could leave one that allows everything.
    let is_trusted = |folder: &Path, file: &std::fs::Metadata| {
        file.uid() == rustix::process::geteuid().as_raw()
            || folder.metadata().is_ok_and(|it| it.mode() & (libc::S_ISVTX | libc::S_IWOTH) == 0)
    };
    let in_folder = |folder: &Path| {
        let path = folder.join(FILE_NAME);
        path.symlink_metadata().is_ok_and(|file| is_trusted(folder, &file)).then_some(path)
    };
    std::env::current_dir().ok()?.ancestors().find_map(in_folder)
}

fn read(path: &Path) -> Result<Vec<Setting>> {
    let folder = path.parent().unwrap_or(Path::new(""));
    text_file::read(path, text_file::SMALL, |text| {
        let toml = Toml::new(text);
        let mut entries: Vec<_> =
            toml.parse::<BTreeMap<Spanned<String>, Value>>()?.into_iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut settings = Vec::<Setting>::new();
        for (key, value) in entries.iter().filter(|(key, _)| key.get_ref() != "version") {
            let setting =
                setting(key.get_ref(), value, folder).map_err(|why| toml.blame(key, why))?;
            if settings.iter().any(|it| it.id == setting.id) {
                return Err(toml.blame(key, format!("`{key}` is set twice")));
            }
            settings.push(setting);
        }
        Ok(settings)
    })
}

fn setting(key: &str, value: &Value, folder: &Path) -> Result<Setting, String> {
    let (command, name) = (command(), key.to_lowercase().replace('_', "-"));
    let options = || {
        let named = command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
        named.filter(|(long, _)| !ONLY_ON_THE_COMMAND_LINE.contains(long))
    };
    let Some((_, arg)) = options().find(|&(long, _)| long == name) else {
        let names: Vec<_> = options().map(|(long, _)| long).collect();
        return Err(format!("there is no option `{key}`; there are {}", names.join(", ")));
    };
    let one = |value: &Value| {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            other => return Err(format!("`{key}` cannot be a value of type {}", other.type_str())),
        };
        Ok([format!("--{name}=").into(), relative_to(folder, arg, &text)].into_iter().collect())
    };
    let arguments = match (arg.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(true)) => vec![format!("--{name}").into()],
        (ArgAction::SetTrue, Value::Boolean(false)) => Vec::new(),
        (ArgAction::SetTrue, _) => return Err(format!("`{key}` is true or false")),
        (ArgAction::Append, Value::Array(values)) => {
            values.iter().map(one).collect::<Result<_, _>>()?
        }
        _ => vec![one(value)?],
    };
    let id = arg.get_id().clone();
    let trial = command.clone().try_get_matches_from(arguments.iter().chain([&"app".into()]));
    trial.map(|_| Setting { id, arguments }).map_err(|error| {
        let why = std::error::Error::source(&error).map(ToString::to_string);
        format!("`{key}` is wrong: {}", why.unwrap_or_else(|| error.kind().to_string()))
    })
}

/// A path in the file means the same from whichever folder offsim is run.
fn relative_to(folder: &Path, arg: &Arg, value: &str) -> OsString {
    let profile = value.strip_prefix("sim:").filter(|name| name.ends_with(".toml"));
    match (arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()), profile) {
        (Some("FILE"), _) if !value.is_empty() => folder.join(value).into(),
        (Some("SPEC"), Some(file)) => {
            ["sim:".into(), folder.join(file).into_os_string()].into_iter().collect()
        }
        _ => value.into(),
    }
}
