//! What `--device` names.

use std::str::FromStr;

use offsim_sim::Profile;

/// A kind of device.
#[derive(Clone)]
pub enum DeviceSpec {
    Simulated(Profile),
}

impl FromStr for DeviceSpec {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        spec.strip_prefix("sim:").and_then(Profile::built_in).map(Self::Simulated).ok_or_else(
            || {
                let known = Profile::BUILT_IN.map(|name| format!("sim:{name}")).join(", ");
                format!("this version of offsim has no such device; it has {known}")
            },
        )
    }
}
