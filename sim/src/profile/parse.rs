//! Reads a profile from TOML.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde::de::value::StringDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::{Availability, Key, Profile, Vendor};

const VERSION: i64 = 1;

/// Why a profile cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ProfileError {
    /// The profile's name or path.
    pub name: String,
    /// Counted from 1, if a line is at fault.
    pub line: Option<usize>,
    /// What is wrong, and what would be accepted.
    pub message: String,
}

impl fmt::Display for ProfileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.name, self.message),
            None => write!(f, "{}: {}", self.name, self.message),
        }
    }
}

const MAX_FILE: u64 = 1 << 20;

type Value<'a> = Spanned<DeValue<'a>>;

fn read<T: DeserializeOwned>(value: &Value<'_>) -> Option<T> {
    T::deserialize(ValueDeserializer::from(value.clone())).ok()
}

/// One of an enum's words, in any case.
fn read_word<T: DeserializeOwned>(value: &Value<'_>) -> Option<T> {
    let word = value.get_ref().as_str()?.trim().to_lowercase();
    T::deserialize(StringDeserializer::<serde::de::value::Error>::new(word)).ok()
}

/// In quotes or not.
fn read_number<T: DeserializeOwned + FromStr>(value: &Value<'_>) -> Option<T> {
    value.get_ref().as_str().map_or_else(|| read(value), |text| text.trim().parse().ok())
}

fn read_size(value: &Value<'_>) -> Option<usize> {
    let Some(text) = value.get_ref().as_str().map(str::trim) else { return read(value) };
    // `16G` is 2^34 to some and 16e9 to others.
    let is_vague = text.ends_with(|last: char| "kmgt".contains(last.to_ascii_lowercase()));
    text.parse().ok().filter(|_| !is_vague).map(|size: ByteSize| size.as_u64() as usize)
}

fn set(profile: &mut Profile, key: Key, value: &Value<'_>) -> Option<()> {
    match key {
        Key::Version => read_number(value).filter(|version: &i64| *version == VERSION).map(drop)?,
        Key::Description => profile.description = read(value)?,
        Key::Vendor => profile.vendor = read_word(value)?,
        Key::Capacity => profile.capacity = read_size(value)?,
        Key::HostCapacity => profile.host_capacity = read_size(value)?,
        Key::Alignment => profile.alignment = read_size(value)?,
        Key::MaxThreads => profile.max_threads = read_number(value)?,
        Key::PeerAccess => profile.peer_access = read_word(value)?,
        Key::UnifiedMemory => profile.unified_memory = read_word(value)?,
        Key::Pools => {
            profile.pools =
                value.get_ref().as_array()?.iter().map(read_word).collect::<Option<_>>()?
        }
    }
    Some(())
}

/// A profile's text.
struct Source<'a> {
    name: &'a str,
    text: &'a str,
}

impl<'a> Source<'a> {
    fn error(&self, offset: Option<usize>, message: impl Into<String>) -> ProfileError {
        let line_of =
            |offset| 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        ProfileError { name: self.name.into(), line: offset.map(line_of), message: message.into() }
    }

    fn table(&self) -> Result<DeTable<'a>, ProfileError> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let message = format!(
                "this is not TOML ({}); write `key = value`, with a word or size in quotes, \
                 as in `capacity = \"16 GiB\"`",
                error.message().trim()
            );
            self.error(error.span().map(|span| span.start), message)
        })?;
        let empty = || self.error(None, "the profile sets nothing");
        Some(table.into_inner()).filter(|table| !table.is_empty()).ok_or_else(empty)
    }

    fn apply(&self, table: &DeTable<'_>, mut profile: Profile) -> Result<Profile, ProfileError> {
        let refuse = |key: Key, why: String| {
            self.error(table.get(&*key.to_string()).map(|value| value.span().start), why)
        };
        // The version is first, since a later one may have keys that are unknown here.
        for key in Key::ALL {
            if let Some(value) = table.get(&*key.to_string()) {
                set(&mut profile, key, value).ok_or_else(|| refuse(key, key.rule()))?;
            }
        }
        let names = Key::ALL.map(|key| key.to_string());
        let unknown = table.keys().filter(|key| !names.iter().any(|name| name == key.get_ref()));
        if let Some(key) = unknown.min_by_key(|key| key.span().start) {
            let message =
                format!("there is no key {:?}; there are `{}`", key.get_ref(), names.join("`, `"));
            return Err(self.error(Some(key.span().start), message));
        }
        profile.flaw().map_or(Ok(profile), |key| Err(refuse(key, key.rule())))
    }
}

/// A built-in profile sets every key.
pub fn built_in(name: &str, text: &str) -> Profile {
    let blank = Profile {
        name: name.into(),
        description: String::new(),
        vendor: Vendor::Cuda,
        capacity: 0,
        host_capacity: 0,
        alignment: 0,
        max_threads: 0,
        peer_access: Availability::Never,
        unified_memory: Availability::Never,
        pools: Vec::new(),
    };
    let source = Source { name, text };
    source.table().and_then(|table| source.apply(&table, blank)).expect("it is valid")
}

impl Profile {
    /// Reads a profile. What it leaves out is as in its vendor's discrete built-in profile.
    ///
    /// ```
    /// # use offsim_sim::Profile;
    /// let small = Profile::from_toml("small", "vendor = 'hsa'\ncapacity = '16 MiB'")?;
    /// assert_eq!((small.capacity, small.alignment), (16 << 20, 4096));
    /// # Ok::<(), offsim_sim::ProfileError>(())
    /// ```
    pub fn from_toml(name: &str, text: &str) -> Result<Self, ProfileError> {
        let source = Source { name, text };
        let table = source.table()?;
        let base = match table.get(&*Key::Vendor.to_string()).and_then(read_word) {
            Some(Vendor::Hsa) => Self::hsa(),
            Some(Vendor::Cuda) | None => Self::cuda(),
        };
        source.apply(&table, Self { name: name.into(), description: String::new(), ..base })
    }

    /// Reads a profile from a file, and names it by its path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ProfileError> {
        let name = path.as_ref().to_string_lossy().into_owned();
        let refuse = |message: String| ProfileError { name: name.clone(), line: None, message };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| refuse(format!("cannot read it: {error}")))? as u64 > MAX_FILE {
            return Err(refuse(format!("it is longer than {} MiB", MAX_FILE >> 20)));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| refuse("it is not UTF-8, as TOML must be".into()))?;
        Self::from_toml(&name, &text)
    }
}
