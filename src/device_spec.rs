//! What `--device` names for `run` and `devices`.

use std::fmt;
use std::str::FromStr;

use offsim_conformance::Spec;
use offsim_hw::GpuId;
use offsim_sim::Profile;

/// A kind of device.
#[derive(Clone)]
pub enum DeviceSpec {
    Simulated(Profile),
    Gpus(Vec<GpuId>),
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clone() {
            Self::Simulated(profile) => Spec::Simulated(profile).fmt(f),
            Self::Gpus(ids) => Spec::Gpus(ids).fmt(f),
        }
    }
}

impl FromStr for DeviceSpec {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        match spec.parse()? {
            Spec::Simulated(profile) => Ok(Self::Simulated(profile)),
            Spec::Gpus(ids) => Ok(Self::Gpus(ids)),
            Spec::Library(_) | Spec::Recording(_) => {
                Err("only `conform`, `diff` and `replay` take that".into())
            }
        }
    }
}
