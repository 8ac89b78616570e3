/* Rewrites a loaded ELF library's table of imported functions. */
#include <dlfcn.h>
#include <string.h>

#include "base/os.h"
#include "ghostgpu_internal.h"

#if defined(GG_LINUX) && defined(__LP64__) && defined(__GLIBC__)
#include <link.h>

static const void *dynamic_entry(const struct link_map *library, Elf64_Sxword tag) {
  for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return (const void *)entry->d_un.d_ptr;
  return NULL;
}

static void redirect(const struct link_map *library, Elf64_Sxword table, Elf64_Sxword size,
                     void *runtime) {
  const Elf64_Rela *relocations = dynamic_entry(library, table);
  const Elf64_Sym *symbols = dynamic_entry(library, DT_SYMTAB);
  const char *names = dynamic_entry(library, DT_STRTAB);
  if (!relocations || !symbols || !names) return;
  size_t count = (size_t)dynamic_entry(library, size) / sizeof *relocations;
  for (size_t i = 0; i < count; i++) {
    const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
    void *ours = strncmp(name, "cuda", 4) ? NULL : dlsym(runtime, name);
    if (!ours) continue;
    uintptr_t slot = library->l_addr + relocations[i].r_offset,
              page = slot - slot % gg_os_page_size();
    gg_os_protect(page, page + gg_os_page_size(), GG_READ | GG_WRITE);
    *(void **)slot = ours;
  }
}

gg_status gg_redirect_cuda_calls(const void *function, void *runtime) {
  Dl_info info;
  struct link_map *library = NULL;
  /* A callback made by ctypes is in no library, and has nothing to redirect. */
  if (!dladdr1(function, &info, (void **)&library, RTLD_DL_LINKMAP) || !library) return GG_OK;
  if (!strncmp(info.dli_sname ? info.dli_sname : "", "cuda", 4))
    return gg_fail(GG_ERR_UNSUPPORTED,
                   "%s is the CUDA runtime's own function. Pass one of your "
                   "library's that calls it",
                   info.dli_sname);
  redirect(library, DT_JMPREL, DT_PLTRELSZ, runtime);
  redirect(library, DT_RELA, DT_RELASZ, runtime);
  return GG_OK;
}

#else

/* Without a CUDA build of PyTorch, the loader has already bound the calls to our runtime. */
gg_status gg_redirect_cuda_calls(const void *function, void *runtime) {
  (void)function;
  (void)runtime;
  return GG_OK;
}

#endif
