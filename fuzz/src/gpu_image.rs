//! GPU images: the input is PTX, a cubin or an AMDGPU code object, as a driver is given it.

use offsim_gpu::image::{Architecture, Image, Target, elf_len};

/// Checks one input.
pub fn run(bytes: &[u8]) {
    let len = elf_len(|len| bytes.get(..len));
    let image = match Image::parse(bytes) {
        Ok(image) => image,
        Err(why) => return assert!(!why.is_empty()),
    };
    for kernel in &image.kernels {
        let arguments = vec![0u8; kernel.argument_bytes];
        let mut ranges = kernel.parameters.iter().chain(kernel.implicit.iter().map(|(_, it)| it));
        assert!(ranges.all(|range| arguments.get(range.clone()).is_some()));
        image.environment_of(&kernel.name, bytes);
    }
    for variable in &image.variables {
        assert!([0, variable.size].contains(&bytes[variable.initial.clone()].len()));
    }
    let own = match &image.target {
        Target::Ptx(sm) | Target::Cubin { sm, .. } => Architecture::Sm(*sm),
        Target::Amdgpu { isa, .. } => Architecture::Isas(vec![isa.clone()]),
    };
    assert!(image.target.runs_on(&own));

    // A driver that is given only its start reads the same image.
    if let Ok(Ok(cut)) = len.map(|len| Image::parse(&bytes[..len])) {
        assert_eq!(
            (cut.target, cut.kernels, cut.variables),
            (image.target, image.kernels, image.variables)
        );
    }
}
