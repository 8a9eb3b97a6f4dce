//! Which GPUs an image is for.

use std::fmt;

use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, FileHeader64};
use object::read::elf::FileHeader;

use super::{Result, amdgpu, ptx};

const EM_CUDA: u16 = 190;
const AMDGPU_HSA: u8 = 64;
/// Cubins before this version have their architecture in the lowest byte of their flags.
const CUBIN_ABI_8: u8 = 8;

/// The kind of a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// NVIDIA's compute capability, such as 90.
    Sm(u32),
    /// The ISAs of an AMD agent, such as `amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-`, its own first.
    Isas(Vec<String>),
}

/// It decides the layout of an AMD kernel's implicit arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum CodeObjectVersion {
    V4,
    V5,
    V6,
}

/// What an image was compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Target {
    /// The driver compiles it for this compute capability or any later one.
    Ptx(u32),
    /// Unless it is specific, as `sm_90a` is, it also runs on later minor versions.
    Cubin {
        sm: u32,
        is_specific: bool,
    },
    Amdgpu {
        isa: String,
        version: CodeObjectVersion,
    },
}

/// The processor, and the features that are on or off for certain.
fn parts(isa: &str) -> (&str, impl Iterator<Item = &str> + Clone) {
    let mut parts = without_triple(isa).split(':');
    (parts.next().unwrap_or_default(), parts)
}

impl Target {
    /// Reads an image's header.
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let unknown = || "it is neither PTX, a cubin nor an AMDGPU code object".into();
        let Ok(header) = FileHeader64::<LE>::parse(bytes) else {
            return ptx::target(bytes).map(Self::Ptx).ok_or_else(unknown);
        };
        let (ident, flags, machine) =
            (header.e_ident(), header.e_flags(LE).0, header.e_machine(LE));
        match ident.abi_version {
            ..CUBIN_ABI_8 if machine.0 == EM_CUDA => {
                Ok(Self::Cubin { sm: flags & 0xff, is_specific: flags & 0x800 != 0 })
            }
            _ if machine.0 == EM_CUDA => {
                Ok(Self::Cubin { sm: flags >> 8 & 0xff, is_specific: flags & 8 != 0 })
            }
            number if machine == EM_AMDGPU && ident.os_abi.0 == AMDGPU_HSA => {
                let version = match number {
                    2 => CodeObjectVersion::V4,
                    3 => CodeObjectVersion::V5,
                    4 => CodeObjectVersion::V6,
                    _ => {
                        return Err(format!(
                            "it is a code object of version {}, and not 4, 5 or 6",
                            u32::from(number) + 2
                        ));
                    }
                };
                Ok(Self::Amdgpu { isa: amdgpu::isa(bytes)?, version })
            }
            _ => Err(unknown()),
        }
    }

    /// Whether a GPU can load it.
    pub fn runs_on(&self, architecture: &Architecture) -> bool {
        match (self, architecture) {
            (Self::Ptx(sm), Architecture::Sm(own)) => sm <= own,
            (Self::Cubin { sm, is_specific }, Architecture::Sm(own)) => {
                sm == own || !is_specific && sm / 10 == own / 10 && sm < own
            }
            (Self::Amdgpu { isa, .. }, Architecture::Isas(isas)) => isas.iter().any(|own| {
                let ((processor, mut needed), (own, features)) = (parts(isa), parts(own));
                processor == own && needed.all(|needed| features.clone().any(|it| it == needed))
            }),
            _ => false,
        }
    }
}

impl Architecture {
    /// As `--offload-arch` takes it, without features.
    pub fn processor(&self) -> String {
        match self {
            Self::Sm(sm) => format!("sm_{sm}"),
            Self::Isas(isas) => parts(isas.first().map_or("", String::as_str)).0.into(),
        }
    }
}

fn without_triple(isa: &str) -> &str {
    isa.rsplit("--").next().unwrap_or_default()
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sm(_) => f.write_str(&self.processor()),
            Self::Isas(isas) => f.write_str(isas.first().map_or("", |isa| without_triple(isa))),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ptx(sm) => write!(f, "PTX for sm_{sm}"),
            Self::Cubin { sm, is_specific } => {
                write!(f, "sm_{sm}{}", if *is_specific { "a" } else { "" })
            }
            Self::Amdgpu { isa, .. } => f.write_str(without_triple(isa)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nvidia_image_runs_on_its_own_generation_and_ptx_on_later_ones() {
        let gpus = |target: Target| {
            [75, 80, 86, 90]
                .into_iter()
                .filter(|&sm| target.runs_on(&Architecture::Sm(sm)))
                .collect::<Vec<_>>()
        };
        assert_eq!(gpus(Target::Ptx(80)), [80, 86, 90]);
        assert_eq!(gpus(Target::Cubin { sm: 80, is_specific: false }), [80, 86]);
        assert_eq!(gpus(Target::Cubin { sm: 86, is_specific: false }), [86]);
        assert_eq!(gpus(Target::Cubin { sm: 80, is_specific: true }), [80]);
    }

    #[test]
    fn an_amd_image_needs_its_processor_and_the_features_that_it_names() {
        let isa = |name| format!("amdgcn-amd-amdhsa--{name}");
        let agent =
            Architecture::Isas(vec![isa("gfx906:sramecc+:xnack-"), isa("gfx9-generic:xnack-")]);
        let runs = |name| {
            Target::Amdgpu { isa: isa(name), version: CodeObjectVersion::V6 }.runs_on(&agent)
        };
        assert!(
            ["gfx906", "gfx906:xnack-", "gfx906:sramecc+:xnack-", "gfx9-generic"]
                .into_iter()
                .all(runs)
        );
        assert!(!["gfx90a", "gfx90", "gfx906:xnack+", "gfx9-4-generic"].into_iter().any(runs));
        assert_eq!(
            (agent.processor().as_str(), agent.to_string().as_str()),
            ("gfx906", "gfx906:sramecc+:xnack-")
        );
    }
}
