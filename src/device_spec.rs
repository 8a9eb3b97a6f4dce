//! What `--device` names for `run` and `devices`.

use std::fmt;
use std::str::FromStr;

use offsim_conformance::Spec;
use offsim_sim::Profile;

/// A kind of device.
#[derive(Clone)]
pub enum DeviceSpec {
    Simulated(Profile),
}

impl DeviceSpec {
    pub fn built_in() -> impl Iterator<Item = Self> {
        Spec::built_in().map(Self::Simulated)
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
        match spec.parse()? {
            Spec::Simulated(profile) => Ok(Self::Simulated(profile)),
            Spec::Library(_) | Spec::Recording(_) => {
                Err("only `conform`, `diff` and `replay` take that".into())
            }
        }
    }
}
