//! Which devices a run has: simulated ones, a driver's GPUs, or GPUs of a driver that is simulated.

use anyhow::{Result, bail, ensure};
use offsim_check::session::Settings;
use offsim_hw::{Driver, GpuId};
use offsim_sim::{Injection, Platform, Profile};

use crate::device_spec::DeviceSpec;

const DEFAULT_COUNT: usize = 2;

#[derive(Clone)]
pub struct Machine {
    /// But for the seed. Beside a real driver, only its schedule for `nowait` work counts.
    pub simulation: offsim_sim::Options,
    pub gpus: Vec<GpuId>,
    /// The driver that the simulator stands in for.
    pub driver: Option<Driver>,
}

impl Machine {
    pub fn new(
        specs: &[DeviceSpec],
        count: Option<usize>,
        driver: Option<Driver>,
        injections: &[Injection],
    ) -> Result<Self> {
        let (mut profiles, mut gpus) = (Vec::new(), Vec::<GpuId>::new());
        for spec in specs {
            match spec {
                DeviceSpec::Simulated(profile) => profiles.push(profile.clone()),
                DeviceSpec::Gpus(ids) => gpus.extend(ids),
            }
        }
        for (index, gpu) in gpus.iter().enumerate() {
            ensure!(!gpus[..index].contains(gpu), "{gpu} is named twice");
            let first = driver.unwrap_or(gpus[0].driver);
            ensure!(gpu.driver == first, "a run has one driver, and {gpu} is no GPU of {first}");
        }
        if let (Some(gpu), None) = (gpus.first(), driver) {
            ensure!(
                profiles.is_empty() && count.is_none() && injections.is_empty(),
                "sim:NAME, --count and --inject are for simulated devices, so with {gpu} they need --driver"
            );
        }
        let usual = if driver == Some(Driver::Hsa) { Profile::hsa() } else { Profile::cuda() };
        if let Some((driver, other)) =
            driver.zip(profiles.iter().find(|it| it.vendor != usual.vendor))
        {
            bail!(
                "sim:{} has the rules of {}, so it cannot be a GPU of --driver {driver}",
                other.name,
                other.vendor
            );
        }
        if profiles.is_empty() {
            profiles.push(usual);
        }

        let count = count.unwrap_or(if profiles.len() == 1 { DEFAULT_COUNT } else { 1 });
        let (total, most) = (count.saturating_mul(profiles.len()), Platform::MAX_DEVICES);
        ensure!(
            (1..=most).contains(&total),
            "a run has 1 to {most} devices, but --count and --device ask for {total}"
        );
        if let Some(gpu) = gpus.iter().find(|gpu| driver.is_some() && gpu.ordinal >= total) {
            bail!("the simulated driver has no {gpu}; ask for more GPUs with --count");
        }
        let mut simulation = offsim_sim::Options::new(
            profiles.iter().flat_map(|it| std::iter::repeat_n(it.clone(), count)),
        );
        simulation.injections = injections.into();
        simulation.validate()?;
        Ok(Self { simulation, gpus, driver })
    }

    /// As far as they are known without asking a real driver.
    pub fn device_names(&self) -> Vec<String> {
        let profiles = &self.simulation.profiles;
        let name = |gpu: &GpuId| {
            self.driver.map_or(gpu.to_string(), |_| gpu.label(&profiles[gpu.ordinal].device_name()))
        };
        if self.gpus.is_empty() {
            profiles.iter().map(Profile::device_name).collect()
        } else {
            self.gpus.iter().map(name).collect()
        }
    }

    /// Asks the driver for its GPUs, and gives the devices' names. A driver may start threads.
    ///
    /// If it is the simulated one of an outer `offsim run`, the program gets that run's simulation, whose
    /// seed is added to this one's.
    pub fn resolve(&mut self) -> Result<Vec<String>> {
        if self.driver.is_some() || self.gpus.is_empty() {
            return Ok(self.device_names());
        }
        let gpus = self
            .gpus
            .iter()
            .map(|id| id.describe())
            .collect::<Result<Vec<_>, _>>()
            .map_err(anyhow::Error::msg)?;
        if gpus[0].is_simulated() {
            self.simulation =
                Settings::<_, GpuId>::from_environment().map_err(anyhow::Error::msg)?.simulation;
        }
        Ok(gpus.iter().map(|gpu| gpu.id.label(&gpu.name)).collect())
    }
}
