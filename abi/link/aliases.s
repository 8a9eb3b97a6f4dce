# libomp defines these too, and programs bind to its version. It would pass them on only to a
# library that comes after it, which a preloaded one does not. So they get both versions.
        .macro  also_libomp name
        .globl  offsim_libomp_\name
        .type   offsim_libomp_\name, @function
offsim_libomp_\name:
        jmp     offsim_\name@PLT
        .symver offsim_libomp_\name, omp_get_\name@VERSION, remove
        .globl  offsim_default_\name
        .type   offsim_default_\name, @function
offsim_default_\name:
        jmp     offsim_\name@PLT
        .symver offsim_default_\name, omp_get_\name@@VERS1.0, remove
        .endm

        .text
        also_libomp interop_int
        also_libomp interop_ptr
        also_libomp interop_str
        also_libomp interop_name
        also_libomp interop_type_desc
        also_libomp interop_rc_desc

        .section .note.GNU-stack, "", @progbits
