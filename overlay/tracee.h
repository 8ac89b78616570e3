/* A thread of the program, stopped at a system call: its registers and its memory. */
#ifndef GG_OVERLAY_TRACEE_H
#define GG_OVERLAY_TRACEE_H

#include <linux/audit.h>
#include <sys/user.h>

#include "support.h"

#if defined(__x86_64__)
#define GG_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define GG_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "the overlay knows the registers of x86-64 and 64-bit Arm"
#endif

enum { GG_ARGUMENTS = 6 };

typedef struct gg_system_call {
  long number;
  uint64_t args[GG_ARGUMENTS];
} gg_system_call;

typedef struct gg_tracee {
  pid_t thread;
  int memory;                        /* a descriptor, or 0 until it is needed */
  struct user_regs_struct registers; /* as the call began */
} gg_tracee;

/* On entering a call. Each fails only if the thread has been killed. */
int gg_tracee_fetch(gg_tracee *tracee, gg_system_call *out_call);
void gg_tracee_replace(gg_tracee *tracee, const gg_system_call *call);
void gg_tracee_skip(gg_tracee *tracee, long result);

/* On leaving one that was replaced. The last two put the program's own arguments back. */
long gg_tracee_result(const gg_tracee *tracee);
void gg_tracee_return(gg_tracee *tracee, long result);
void gg_tracee_repeat(gg_tracee *tracee);

int gg_tracee_read(gg_tracee *tracee, uint64_t address, void *out, size_t size);
int gg_tracee_read_path(gg_tracee *tracee, uint64_t address, gg_path out);
int gg_tracee_write(gg_tracee *tracee, uint64_t address, const void *bytes, size_t size);

/* After exec, or at its end. */
void gg_tracee_forget_memory(gg_tracee *tracee);

/* A field of /proc/THREAD/fdinfo/DESCRIPTOR, or -1. */
long long gg_tracee_descriptor_field(const gg_tracee *tracee, int descriptor, const char *label,
                                     int base);
pid_t gg_tracee_process(const gg_tracee *tracee);

#endif
