//! What `--device` names.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use offsim_sim::Profile;

/// A kind of device.
#[derive(Clone)]
pub enum DeviceSpec {
    Simulated(Profile),
}

impl DeviceSpec {
    pub fn built_in() -> impl Iterator<Item = Self> {
        Profile::built_in_names().filter_map(Profile::built_in).map(Self::Simulated)
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Simulated(profile) = self;
        write!(f, "sim:{}", profile.name)
    }
}

impl FromStr for DeviceSpec {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        let unknown = || {
            let known: Vec<_> = Self::built_in().map(|spec| spec.to_string()).collect();
            format!("there is no such device; there are {} and sim:FILE.toml", known.join(", "))
        };
        let name = spec.strip_prefix("sim:").ok_or_else(unknown)?;
        let is_toml = Path::new(name).extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let profile = match is_toml || name.contains('/') {
            true => Profile::from_file(name).map_err(|error| error.to_string()),
            false => Profile::built_in(name).ok_or_else(unknown),
        };
        profile.map(Self::Simulated)
    }
}
