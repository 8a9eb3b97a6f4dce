//! What `--device` names.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use offsim_hw::GpuId;
use offsim_sim::Profile;

/// A device, or something that stands in for one.
#[derive(Clone, Debug)]
pub enum Spec {
    /// `sim:NAME` or `sim:FILE.toml`.
    Simulated(Profile),
    /// `cuda:N` or `hsa:N`, or several of one driver, as in `cuda:0,1`.
    Gpus(Vec<GpuId>),
    /// `lib:PATH`.
    Library(PathBuf),
    /// `rec:FILE`.
    Recording(PathBuf),
}

impl Spec {
    /// The file that it names, if there is such a file.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Simulated(profile) => Some(profile.name.as_ref()),
            Self::Gpus(_) => None,
            Self::Library(path) | Self::Recording(path) => Some(path),
        }
    }

    /// The built-in profiles.
    pub fn built_in() -> impl Iterator<Item = Profile> {
        Profile::built_in_names().filter_map(Profile::built_in)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simulated(profile) => write!(f, "sim:{}", profile.name),
            Self::Gpus(ids) => ids.iter().enumerate().try_for_each(|(index, id)| {
                if index == 0 { id.fmt(f) } else { write!(f, ",{}", id.ordinal) }
            }),
            Self::Library(path) => write!(f, "lib:{}", path.display()),
            Self::Recording(path) => write!(f, "rec:{}", path.display()),
        }
    }
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        let unknown = |why: &str| {
            let known: Vec<_> =
                Profile::built_in_names().map(|name| format!("sim:{name}")).collect();
            format!(
                "{why}; there are {}, sim:FILE.toml, cuda:N and hsa:N, and for the testbed lib:PATH and rec:FILE",
                known.join(", ")
            )
        };
        let is_file = |name: &str| {
            name.contains('/')
                || Path::new(name).extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
        };
        let parsed = match spec.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("sim", name)) if is_file(name) => {
                Some(Self::Simulated(Profile::from_file(name).map_err(|error| error.to_string())?))
            }
            Some(("sim", name)) => Profile::built_in(name).map(Self::Simulated),
            Some(("lib", path)) => Some(Self::Library(path.into())),
            Some(("rec", path)) => Some(Self::Recording(path.into())),
            Some((driver, ordinals)) if let Ok(driver) = driver.parse() => {
                let ids: Result<Vec<_>, _> = ordinals
                    .split(',')
                    .map(|it| it.parse().map(|ordinal| GpuId { driver, ordinal }))
                    .collect();
                let ids = ids.map_err(|_| format!("a GPU is named by its number, as in {driver}:0, or several as in {driver}:0,1"))?;
                if let Some(index) =
                    (1..ids.len()).find(|&index| ids[..index].contains(&ids[index]))
                {
                    return Err(format!("{} is named twice", ids[index]));
                }
                Some(Self::Gpus(ids))
            }
            _ => None,
        };
        parsed.ok_or_else(|| unknown("there is no such device"))
    }
}
