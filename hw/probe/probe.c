// Sets each of `len` bytes at `to` to the one at `from` plus `add`, in one group of any size. Volatile, so
// that a probe that changes nothing still reads and writes each byte. `./dev probes` compiles it.
typedef unsigned long size;

__attribute__((amdgpu_kernel, visibility("protected")))
void offsim_probe(const volatile unsigned char *from, volatile unsigned char *to, size len, size add) {
  for (size at = __builtin_amdgcn_workitem_id_x(); at < len; at += __builtin_amdgcn_workgroup_size_x())
    to[at] = from[at] + add;
}
