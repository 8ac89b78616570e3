#include "filter.h"

#include <stddef.h>

#include "calls.h"

/* set_mempolicy_home_node, of Linux 5.17. Whatever uses a later call can do without it. */
enum { LAST_KNOWN_CALL = 450 };

#define WRITING_FLAGS (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

typedef struct program {
  struct sock_filter *steps;
  unsigned short length;
} program;

static void add(program *p, uint16_t code, uint32_t operand, uint8_t if_so, uint8_t if_not) {
  if (p->length == GG_LONGEST_FILTER) abort();
  p->steps[p->length++] = (struct sock_filter){code, if_so, if_not, operand};
}

static void load(program *p, size_t offset) {
  add(p, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* Its low half, or with `half` 1 its high one. */
static void load_argument(program *p, int place, size_t half) {
  load(p, offsetof(struct seccomp_data, args) + 8 * (size_t)(place - 1) + 4 * half);
}

static void end_with(program *p, uint32_t action) { add(p, BPF_RET | BPF_K, action, 0, 0); }

static void end_if(program *p, uint16_t test, uint32_t operand, uint32_t action) {
  add(p, BPF_JMP | test | BPF_K, operand, 0, 1);
  end_with(p, action);
}

/* Requests that change a file through a descriptor that is not writable: by their type and number,
 * they set flags, a version, fs-verity, encryption and extended flags, and remove subvolumes. */
static void stop_file_controls(program *p, int place) {
  static const uint16_t requests[] = {'f' << 8 | 2,  'v' << 8 | 2,   'f' << 8 | 133, 'f' << 8 | 19,
                                      'X' << 8 | 32, 0x94 << 8 | 15, 0x94 << 8 | 63};
  load_argument(p, place, 0);
  add(p, BPF_ALU | BPF_AND | BPF_K, UINT16_MAX, 0, 0);
  for (size_t i = 0; i < GG_COUNTOF(requests); i++)
    end_if(p, BPF_JEQ, requests[i], SECCOMP_RET_TRACE);
}

/* Each returns the action for a call that no test of theirs has ended. */
static uint32_t judge_from_the_start(program *p, const gg_rule *rule) {
  switch (rule->stop) {
    case GG_ALWAYS: return SECCOMP_RET_TRACE;
    case GG_NOT_ALLOWED: return SECCOMP_RET_ERRNO | EPERM;
    case GG_NOT_PROVIDED: return SECCOMP_RET_ERRNO | ENOSYS;
    case GG_IF_WRITING:
      load_argument(p, rule->value, 0);
      end_if(p, BPF_JSET, WRITING_FLAGS, SECCOMP_RET_TRACE);
      break;
    case GG_IF_LARGE:
      load_argument(p, rule->value, 0);
      end_if(p, BPF_JGE, GG_LARGE_WRITE, SECCOMP_RET_TRACE);
      load_argument(p, rule->value, 1);
      end_if(p, BPF_JGT, 0, SECCOMP_RET_TRACE);
      break;
    case GG_IF_FILE_CONTROL: stop_file_controls(p, rule->value); break;
    default: break;
  }
  return SECCOMP_RET_ALLOW;
}

static uint32_t judge_for_the_view(program *p, const gg_rule *rule) {
  if (rule->stop == GG_IF_NAMED) {
    /* With a descriptor and that flag it is fstat. */
    load_argument(p, rule->at.folder, 0);
    end_if(p, BPF_JEQ, (uint32_t)AT_FDCWD, SECCOMP_RET_TRACE);
    load_argument(p, rule->flags, 0);
    end_if(p, BPF_JSET, AT_EMPTY_PATH, SECCOMP_RET_ALLOW);
  }
  bool stops =
      rule->stop == GG_IF_NAMED || rule->stop == GG_IF_WRITING || rule->stop == GG_ONCE_REDIRECTED;
  return stops ? SECCOMP_RET_TRACE : SECCOMP_RET_ALLOW;
}

unsigned short gg_filter_build(gg_filter_kind kind, struct sock_filter out[GG_LONGEST_FILTER]) {
  program p = {out, 0};
  load(&p, offsetof(struct seccomp_data, arch));
  add(&p, BPF_JMP | BPF_JEQ | BPF_K, GG_ARCHITECTURE, 1, 0);
  end_with(&p, SECCOMP_RET_ERRNO | ENOSYS);
  load(&p, offsetof(struct seccomp_data, nr));
  end_if(&p, BPF_JGT, LAST_KNOWN_CALL, SECCOMP_RET_ERRNO | ENOSYS);
  for (const gg_rule *rule = gg_rules; rule < gg_rules + gg_rule_count; rule++) {
    unsigned short test = p.length;
    add(&p, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)rule->number, 0, 0);
    end_with(&p, (kind == GG_FOR_THE_VIEW ? judge_for_the_view : judge_from_the_start)(&p, rule));
    out[test].jf = (uint8_t)(p.length - test - 1);
  }
  end_with(&p, SECCOMP_RET_ALLOW);
  return p.length;
}
