#include "tracee.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

typedef struct user_regs_struct registers;

#if defined(__x86_64__)
#define NUMBER(r) (r).orig_rax
#define RESULT(r) (r).rax
#define ARGUMENTS(r) {&(r).rdi, &(r).rsi, &(r).rdx, &(r).r10, &(r).r8, &(r).r9}
#else
#define NUMBER(r) (r).regs[8]
#define RESULT(r) (r).regs[0]
#define ARGUMENTS(r) \
  {(r).regs, (r).regs + 1, (r).regs + 2, (r).regs + 3, (r).regs + 4, (r).regs + 5}
#endif

static long load(pid_t thread, registers *out) {
  return ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &(struct iovec){out, sizeof *out});
}

static void store(pid_t thread, registers *values) {
  ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &(struct iovec){values, sizeof *values});
}

static void store_as_call(pid_t thread, registers *values, long number) {
#if defined(__x86_64__)
  NUMBER(*values) = (uint64_t)number;
#else
  int narrow = (int)number;
  ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &(struct iovec){&narrow, sizeof narrow});
#endif
  store(thread, values);
}

int gg_tracee_fetch(gg_tracee *tracee, gg_system_call *out_call) {
  GG_TRY(gg_checked(load(tracee->thread, &tracee->registers)));
  const unsigned long long *args[] = ARGUMENTS(tracee->registers);
  out_call->number = (int)NUMBER(tracee->registers);
  for (int i = 0; i < GG_ARGUMENTS; i++) out_call->args[i] = *args[i];
  return 0;
}

void gg_tracee_replace(gg_tracee *tracee, const gg_system_call *call) {
  registers values = tracee->registers;
  unsigned long long *args[] = ARGUMENTS(values);
  for (int i = 0; i < GG_ARGUMENTS; i++) *args[i] = call->args[i];
  store_as_call(tracee->thread, &values, call->number);
}

void gg_tracee_skip(gg_tracee *tracee, long result) {
  registers values = tracee->registers;
  RESULT(values) = (uint64_t)result;
  store_as_call(tracee->thread, &values, -1);
}

long gg_tracee_result(const gg_tracee *tracee) {
  registers values;
  return load(tracee->thread, &values) ? -ESRCH : (long)RESULT(values);
}

void gg_tracee_return(gg_tracee *tracee, long result) {
  registers values = tracee->registers;
  RESULT(values) = (uint64_t)result;
  store(tracee->thread, &values);
}

/* With no call in the registers, the kernel does not take them for one that a signal cut short. */
void gg_tracee_repeat(gg_tracee *tracee) {
  registers values = tracee->registers;
#if defined(__x86_64__)
  values.rax = values.orig_rax;
  values.rip -= 2;
#else
  values.pc -= 4;
#endif
  store_as_call(tracee->thread, &values, -1);
}

/* Containers that allow ptrace do not all allow process_vm_readv. */
static int memory_of(gg_tracee *tracee) {
  if (tracee->memory) return tracee->memory;
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/mem", tracee->thread);
  int opened = open(path, O_RDWR | O_CLOEXEC);
  return opened < 0 ? -EACCES : (tracee->memory = opened);
}

void gg_tracee_forget_memory(gg_tracee *tracee) {
  if (tracee->memory) close(tracee->memory);
  tracee->memory = 0;
}

int gg_tracee_read(gg_tracee *tracee, uint64_t address, void *out, size_t size) {
  GG_TRY(memory_of(tracee));
  return pread(tracee->memory, out, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

int gg_tracee_read_path(gg_tracee *tracee, uint64_t address, gg_path out) {
  GG_TRY(memory_of(tracee));
  for (size_t length = 0; length < PATH_MAX;) {
    size_t wanted = GG_MIN((size_t)256, PATH_MAX - length);
    ssize_t got = pread(tracee->memory, out + length, wanted, (off_t)(address + length));
    if (got <= 0) return -EFAULT;
    if (memchr(out + length, '\0', (size_t)got)) return 0;
    length += (size_t)got;
  }
  return -ENAMETOOLONG;
}

int gg_tracee_write(gg_tracee *tracee, uint64_t address, const void *bytes, size_t size) {
  GG_TRY(memory_of(tracee));
  return pwrite(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

long long gg_tracee_descriptor_field(const gg_tracee *tracee, int descriptor, const char *label,
                                     int base) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", tracee->thread, descriptor);
  return gg_read_field(path, label, base);
}

pid_t gg_tracee_process(const gg_tracee *tracee) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/status", tracee->thread);
  return (pid_t)gg_read_field(path, "\nTgid:", 10);
}
