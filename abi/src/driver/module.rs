//! A GPU image on a simulated device, and the x86-64 image that is its twin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use offsim_gpu::image::{Architecture, Image};
use offsim_runtime::device::{self, DeviceError};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, Site};
use offsim_sim::Error;
use parking_lot::Mutex;

use super::Simulator;
use crate::libraries;

pub struct Module {
    pub simulator: &'static Simulator,
    pub device: usize,
    pub bytes: Arc<[u8]>,
    pub image: Image,
    pub twin: Option<device::Image>,
    /// Whether the kernel that calls its constructors has been launched.
    pub is_constructed: AtomicBool,
    /// What the twin has been told.
    pub indirect_calls: Mutex<Vec<(HostAddr, DeviceAddr)>>,
    /// Those that the twin lacks. Each is made when it is first asked for.
    variables: Mutex<BTreeMap<String, DeviceSpan>>,
}

/// Why an image is refused.
pub enum Unfit {
    Damaged(String),
    OtherGpu(String),
    /// Its twin has failed, and that has been reported.
    Twin(DeviceError),
}

impl Module {
    pub fn load(
        simulator: &'static Simulator,
        device: usize,
        architecture: &Architecture,
        bytes: Arc<[u8]>,
        site: &'static Site,
    ) -> Result<Arc<Self>, Unfit> {
        let image = Image::parse(&bytes).map_err(Unfit::Damaged)?;
        if !image.target.runs_on(architecture) {
            return Err(Unfit::OtherGpu(format!(
                "the image's target is {}, and the simulated GPU is {architecture}",
                image.target
            )));
        }
        // SAFETY: it is the program's own code.
        let twin = libraries::twin_of(&bytes)
            .map(|twin| unsafe { simulator.devices[device].load_image(&twin) });
        let twin = twin
            .transpose()
            .inspect_err(|error| simulator.evidence.report_twin(device, error.clone(), site));
        Ok(Arc::new(Self {
            simulator,
            device,
            bytes,
            image,
            twin: twin.map_err(Unfit::Twin)?,
            is_constructed: AtomicBool::new(false),
            indirect_calls: Mutex::default(),
            variables: Mutex::default(),
        }))
    }

    /// `None` if the GPU image has no such variable.
    pub fn variable(&self, name: &str) -> Result<Option<DeviceSpan>, Error> {
        let Some(variable) = self.image.variable(name) else { return Ok(None) };
        if let Some(span) = self
            .twin
            .and_then(|twin| self.simulator.devices[self.device].find_global(twin, name).ok())
        {
            return Ok(Some(span));
        }
        let mut variables = self.variables.lock();
        if !variables.contains_key(name) {
            let start = self.simulator.platform.allocate_variable(
                self.device,
                variable.size,
                &self.bytes[variable.initial.clone()],
            )?;
            variables.insert(name.into(), start.span(variable.size));
        }
        Ok(variables.get(name).copied())
    }

    /// The value that one of the GPU image's own variables has now.
    pub fn read<T: bytemuck::Pod>(&self, name: &str) -> Result<Option<T>, Error> {
        let Some(span) = self.variable(name)?.filter(|it| it.len() >= size_of::<T>()) else {
            return Ok(None);
        };
        let bytes =
            self.simulator.platform.peek(self.device, span.start().into(), size_of::<T>())?;
        Ok(Some(bytemuck::pod_read_unaligned(&bytes)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let (simulator, device) = (self.simulator, &self.simulator.devices[self.device]);
        self.variables.get_mut().values().for_each(|span| _ = device.free(span.start()));
        let is_running = simulator.platform.stop_reason(self.device).is_none();
        if let Some(Err(error)) =
            self.twin.filter(|_| is_running).map(|twin| device.unload_image(twin))
        {
            simulator.evidence.report_twin(self.device, error, Site::UNKNOWN);
        }
    }
}
