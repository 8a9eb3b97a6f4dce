//! The images that one device has loaded.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use offsim_runtime::device::{DeviceError, Fault, Image, Kernel};
use offsim_runtime::{CodeAddress, CodeObject, DeviceAddr, DeviceSpan};

use crate::elf::Exports;
use crate::executor::{Failure, RawFrame};
use crate::kernel::loader::IMAGE_PATH_PREFIX;

/// A global variable that the runtime has asked for.
#[derive(Clone, Copy)]
pub struct Global {
    pub span: DeviceSpan,
    pub writable: bool,
    image: Image,
}

/// An [`Image`] is the load bias.
#[derive(Default)]
pub struct Images {
    loaded: HashMap<Image, (Arc<[u8]>, Exports)>,
    globals: BTreeMap<DeviceAddr, Global>,
}

impl Images {
    pub fn insert(&mut self, image: Image, bytes: Arc<[u8]>, exports: Exports) {
        self.loaded.insert(image, (bytes, exports));
    }

    pub fn all(&self) -> impl Iterator<Item = (usize, Arc<[u8]>)> {
        self.loaded.iter().map(|(image, (bytes, _))| (image.0, Arc::clone(bytes)))
    }

    pub fn require(&self, image: Image) -> Result<(), DeviceError> {
        self.loaded
            .contains_key(&image)
            .then_some(())
            .ok_or(DeviceError::InvalidArgument("no such image"))
    }

    pub fn remove(&mut self, image: Image) {
        self.loaded.remove(&image);
        self.globals.retain(|_, global| global.image != image);
    }

    pub fn find(&self, image: Image, name: &str) -> Result<Global, DeviceError> {
        self.require(image)?;
        let export = self.loaded[&image].1.get(name.as_bytes());
        let export = export.ok_or_else(|| DeviceError::NoSuchSymbol(name.into()))?;
        Ok(Global {
            span: (DeviceAddr(image.0) + export.offset).span(export.size),
            writable: export.writable,
            image,
        })
    }

    pub fn expose(&mut self, global: Global) {
        if !global.span.is_empty() {
            self.globals.insert(global.span.start(), global);
        }
    }

    pub fn global_at(&self, address: DeviceAddr) -> Option<Global> {
        let (_, global) = self.globals.range(..=address).next_back()?;
        global.span.contains(address).then_some(*global)
    }

    /// Names a kernel's first instruction.
    pub fn entry_of(&self, kernel: Kernel) -> Option<CodeAddress> {
        let below = self.loaded.iter().filter(|(image, _)| image.0 <= kernel.0);
        let (image, (bytes, _)) = below.max_by_key(|(image, _)| image.0)?;
        Some(CodeAddress {
            object: CodeObject::Image(Arc::clone(bytes)),
            offset: kernel.0 - image.0,
        })
    }

    /// Names the code in a failure. `loading` is the image whose constructors were running.
    pub fn explain(&self, failure: Failure, loading: Option<&Arc<[u8]>>) -> DeviceError {
        let code_address = |RawFrame { path, bias, offset }| {
            let object = if path.as_os_str().as_bytes().starts_with(IMAGE_PATH_PREFIX.as_bytes()) {
                let loaded = self.loaded.get(&Image(bias)).map(|(bytes, _)| bytes);
                CodeObject::Image(Arc::clone(loaded.or(loading)?))
            } else {
                CodeObject::File(Some(path).filter(|path| path.is_absolute())?)
            };
            Some(CodeAddress { object, offset })
        };
        match failure {
            Failure::Fault(raw) => {
                let stack = raw.frames.into_iter().filter_map(code_address).collect();
                let fault = Arc::new(Fault { cause: raw.cause, stack });
                if raw.elsewhere {
                    DeviceError::FaultElsewhere(fault)
                } else {
                    DeviceError::Fault(fault)
                }
            }
            Failure::Command(message) if loading.is_some() => DeviceError::BadImage(message),
            Failure::Command(message) => DeviceError::Backend(message),
            Failure::Device(error) => error,
        }
    }
}
