//! What offsim says of the vendors' interfaces and images, against their headers and compilers.

use std::fmt::Write;

use offsim::sim;
use offsim_gpu::declare::{Constant, Layout, Signature};
use offsim_gpu::image::{CodeObjectVersion, Image, Target};
use offsim_gpu::{PROBE_KERNEL, cuda, hsa};
use offsim_hw::Shape;
use offsim_hw::kernarg::{self, Implicit};

use crate::*;

const PRELUDE: &str = "#include <cstddef>
template <size_t...> struct Sizes {};
template <class T> constexpr size_t size = sizeof(T);
template <> constexpr size_t size<void> = 0;
template <class R, class... P> Sizes<size<R>, sizeof(P)...> sizes(R (*)(P...));
";

/// Has a C++ compiler assert them all, and gives its complaints.
fn compare(
    folder: &str,
    header: &str,
    constants: &[Constant],
    layouts: &[Layout],
    signatures: &[Signature],
) -> String {
    let mut text = format!("#include <{header}>\n{PRELUDE}");
    let mut assert = |claim: String| writeln!(text, "static_assert({claim});").unwrap();
    constants
        .iter()
        .for_each(|(name, value)| assert(format!("{} == {value}", name.trim_end_matches('\0'))));
    for Layout { name, size, fields } in layouts {
        assert(format!("sizeof({name}) == {size}"));
        for (field, offset, size) in *fields {
            let field = field.trim_start_matches("r#");
            assert(format!(
                "offsetof({name}, {field}) == {offset} && sizeof({name}::{field}) == {size}"
            ));
        }
    }
    for (name, sizes) in signatures {
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        assert(format!("__is_same(decltype(sizes({name})), Sizes<{}>)", sizes.join(", ")));
    }
    let scratch = Scratch::new();
    std::fs::write(scratch.path("claims.cpp"), text).unwrap();
    let output = Command::new("c++")
        .args(["-std=c++17", "-w", "-fsyntax-only", "-I"])
        .args([unpacked(folder), scratch.path("claims.cpp")])
        .output()
        .unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn hsa_is_declared_as_its_headers_have_it() {
    let check = |constants, signatures| {
        compare("hsa/usr/include", "hsa/hsa_ext_amd.h", constants, hsa::LAYOUTS, signatures)
    };
    let codes = sim::hsa::Code::ALL.iter().map(|&code| (code.c_name(), code as u32));
    let constants: Vec<_> = codes.chain(hsa::CONSTANTS.iter().copied()).collect();
    assert_eq!(check(&constants, hsa::SIGNATURES), "");
    assert!(
        !check(&[("HSA_PACKET_TYPE_INVALID", 0)], &[]).is_empty()
            && !check(&[], &[("hsa_signal_destroy", &[4, 4])]).is_empty()
    );
}

#[test]
fn cuda_is_declared_as_its_header_has_it() {
    let codes = sim::cuda::Code::ALL.iter().map(|&code| (code.c_name(), code as u32));
    let constants: Vec<_> = codes.chain(cuda::CONSTANTS.iter().copied()).collect();
    assert_eq!(
        compare(
            "cuda/nvidia/cuda_runtime/include",
            "cuda.h",
            &constants,
            cuda::LAYOUTS,
            cuda::SIGNATURES
        ),
        ""
    );
}

#[test]
fn implicit_arguments_lie_where_clangs_metadata_says() {
    let scratch = Scratch::new();
    let source = scratch.path("kernels.c");
    let text = "#define KERNEL __attribute__((amdgpu_kernel)) void
        KERNEL one(void **out) { *out = 0; }
        KERNEL two(void **out, int at) { out[at] = (void *)__builtin_amdgcn_implicitarg_ptr(); }";
    std::fs::write(&source, text).unwrap();
    let implicit = Implicit {
        shape: Shape { teams: 70_000, threads: 192 },
        heap: 0x1111_2222_3333,
        queue: 0x4444_5555_6666,
    };
    let mut seen = std::collections::BTreeSet::new();
    for (number, version) in
        [(4, CodeObjectVersion::V4), (5, CodeObjectVersion::V5), (6, CodeObjectVersion::V6)]
    {
        for level in ["-O0", "-O2"] {
            let path = scratch.code_object(
                source.to_str().unwrap(),
                &[level, &format!("-mcode-object-version={number}")],
            );
            let image = Image::parse(&std::fs::read(path).unwrap()).unwrap();
            assert_eq!(
                image.target,
                Target::Amdgpu { isa: "amdgcn-amd-amdhsa--gfx90a".into(), version }
            );
            for kernel in &image.kernels {
                let explicit = &[0xaaaa, 0xbbbb][..kernel.parameters.len()];
                let mut expected = vec![0; kernel.argument_bytes];
                let declared = kernel.parameters.iter().zip(explicit.iter().copied());
                let hidden = kernel.implicit.iter().map(|(name, range)| {
                    seen.insert(name.clone());
                    (
                        range,
                        match name.as_str() {
                            "block_count_x" => 70_000,
                            "group_size_x" => 192,
                            "block_count_y" | "block_count_z" | "group_size_y" | "group_size_z"
                            | "grid_dims" => 1,
                            "heap_v1" => implicit.heap,
                            "queue_ptr" => implicit.queue,
                            _ => 0,
                        },
                    )
                });
                declared.chain(hidden).for_each(|(range, value)| {
                    expected[range.clone()].copy_from_slice(&value.to_le_bytes()[..range.len()])
                });
                let written = kernarg::segment(version, kernel.argument_bytes, explicit, implicit);
                // The optimizer also leaves out of the list what it knows to be unused.
                let unlisted = |at: &usize| {
                    level == "-O2"
                        && *at >= size_of_val(explicit)
                        && !kernel.implicit.iter().any(|(_, it)| it.contains(at))
                };
                let compared = |bytes: &[u8]| {
                    (0..bytes.len())
                        .filter(|at| !unlisted(at))
                        .map(|at| bytes[at])
                        .collect::<Vec<_>>()
                };
                assert_eq!(
                    (written.len(), compared(&written)),
                    (expected.len(), compared(&expected)),
                    "{} {version:?} {level}",
                    kernel.name
                );
                if (kernel.name.as_str(), level) == ("one", "-O2") {
                    assert_eq!(written.len(), 8);
                }
            }
        }
    }
    assert!(
        ["block_count_z", "group_size_z", "grid_dims", "heap_v1", "queue_ptr"]
            .iter()
            .all(|&name| seen.contains(name))
    );
}

#[test]
fn the_committed_probes_are_what_their_sources_give() {
    let scratch = Scratch::new();
    assert!(in_project("./dev").arg("probes").arg(scratch.path("")).status().unwrap().success());
    let read = |path: PathBuf| {
        Image::parse(&std::fs::read(path).unwrap()).map(|it| (it.target, it.kernels)).unwrap()
    };
    let built: Vec<_> =
        scratch.path("").read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(built.len() + 2, root().join("hw/probe").read_dir().unwrap().count());
    built.iter().for_each(|name| {
        assert_eq!(read(scratch.path("").join(name)), read(root().join("hw/probe").join(name)))
    });

    let ((_, text), (target, assembled)) =
        (read(root().join("hw/probe/probe.ptx")), read(scratch.cubin("hw/probe/probe.ptx").into()));
    assert_eq!(
        (target, &text, text[0].name.as_str()),
        (Target::Cubin { sm: 90, is_specific: false }, &assembled, PROBE_KERNEL)
    );
}
