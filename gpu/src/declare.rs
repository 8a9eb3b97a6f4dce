//! Declares a C interface under its own names, with lists by which a test holds it to the headers.

use libloading::Library;

/// A constant's name and value.
pub type Constant = (&'static str, u32);
/// A function's name, and the sizes of its result and of each parameter.
pub type Signature = (&'static str, &'static [usize]);

/// A struct.
pub struct Layout {
    /// Its C name.
    pub name: &'static str,
    /// In bytes.
    pub size: usize,
    /// The name, offset and size of each field.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// Why a driver cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoadError {
    /// The loader has said this.
    NoLibrary(String),
    /// The library lacks this function.
    NoFunction(&'static str),
}

/// Loads a library for good.
///
/// # Safety
/// Its constructors are trusted.
pub(crate) unsafe fn open(name: &str) -> Result<&'static Library, LoadError> {
    // SAFETY: as this function requires.
    let library = unsafe { Library::new(name) }.map_err(|error| {
        let cause = std::error::Error::source(&error);
        LoadError::NoLibrary(cause.map_or(error.to_string(), ToString::to_string))
    })?;
    Ok(Box::leak(Box::new(library)))
}

macro_rules! constants {
    ($($name:ident = $value:expr,)*) => {
        $(pub const $name: u32 = $value;)*
        pub const CONSTANTS: &[crate::declare::Constant] = &[$((stringify!($name), $name),)*];
    };
}

macro_rules! structs {
    ($($name:ident = $c_name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[doc = concat!("`", stringify!($c_name), "`")]
            #[derive(Clone, Copy, Debug, Default)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
        )*
        pub const LAYOUTS: &[crate::declare::Layout] = &[$(crate::declare::Layout {
            name: stringify!($c_name),
            size: size_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),)*],
        },)*];
    };
}

macro_rules! entry_points {
    ($(fn $name:ident($($type:ty),*) -> $result:ty;)*) => {
        /// The driver's functions that offsim calls.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        pub const SIGNATURES: &[crate::declare::Signature] =
            &[$((stringify!($name), &[size_of::<$result>(), $(size_of::<$type>(),)*]),)*];

        impl Api {
            /// Loads [`LIBRARY`], from wherever the loader finds it.
            pub fn load() -> Result<Self, crate::declare::LoadError> {
                let missing = crate::declare::LoadError::NoFunction;
                // SAFETY: a library of this name is the driver, and the types are its header's.
                unsafe {
                    let library = crate::declare::open(LIBRARY)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|_| missing(stringify!($name)))?,)*
                    })
                }
            }
        }
    };
}

pub(crate) use {constants, entry_points, structs};
