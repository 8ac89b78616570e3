/* The system calls that the overlay looks at, and what it does about each. */
#ifndef GG_OVERLAY_CALLS_H
#define GG_OVERLAY_CALLS_H

#include "resolve.h"
#include "tracee.h"

/* A handler returns the call's result, or one of these. */
#define GG_PROCEED LONG_MAX      /* the kernel makes the call, as the handler has left it */
#define GG_REPEAT (LONG_MAX - 1) /* afterwards only: the program makes it again */

typedef struct gg_call gg_call;
typedef long gg_handler(gg_call *call);

/* When a call stops. Those that change nothing run at full speed while the view is plain. */
typedef enum gg_stop {
  GG_ALWAYS,
  GG_ONCE_REDIRECTED,
  GG_IF_WRITING,      /* by the flags in `value`, and once something is redirected always */
  GG_IF_NAMED,        /* once something is redirected, unless it has AT_EMPTY_PATH */
  GG_IF_LARGE,        /* by the size in `value` */
  GG_IF_FILE_CONTROL, /* by the request in `value` */
  GG_NOT_ALLOWED,     /* it could get round the overlay, and fails with EPERM */
  GG_NOT_PROVIDED,    /* the same with ENOSYS, where programs then use an older call */
} gg_stop;

/* Arguments count from 1, so that 0 is for none. A folder without a path is a descriptor. */
typedef struct gg_place_arguments {
  uint8_t folder, path;
} gg_place_arguments;

typedef struct gg_rule {
  int number;
  gg_stop stop;
  gg_handler *handle;
  gg_place_arguments at, to;
  uint8_t flags; /* those that begin with AT_ */
  uint8_t value; /* the one that says what is wanted */
  int implied;   /* flags, or the value, of an older call that has no such argument */
} gg_rule;

extern const gg_rule gg_rules[];
extern const size_t gg_rule_count;
const gg_rule *gg_rule_for(long number);

struct gg_call {
  gg_tracee *tracee;
  const gg_rule *rule;
  gg_system_call made;
  /* Bytes that are put into the program's memory, for argument `replaced` to point to. */
  int replaced;
  size_t replacement_size;
  gg_path replacement;
  /* Gets the kernel's result, and returns the program's. */
  long (*afterwards)(gg_call *call, long result);
  union {
    gg_attributes attributes;
    long result;
  } kept;
};

static inline uint64_t gg_argument(const gg_call *call, int place) {
  return call->made.args[place - 1];
}

int gg_call_flags(const gg_call *call);
int gg_call_find(gg_call *call, gg_place_arguments at, gg_last_link last, gg_found *out);

/* The same for `rule->at`, with the last link as the flags have it. */
int gg_call_find_by_flags(gg_call *call, gg_found *out);

/* Has the kernel make the call on what was found. */
long gg_call_proceed_on(gg_call *call, const gg_found *found);

/* Reads the path of a socket's address. It fails for an address of any other kind. */
int gg_call_find_socket(gg_call *call, gg_last_link last, gg_found *out);
long gg_call_proceed_on_socket(gg_call *call, const gg_found *found);

/* reads.c */
gg_handler gg_on_look, gg_on_stat, gg_on_statx, gg_on_readlink, gg_on_getcwd, gg_on_connect;

/* listing.c */
gg_handler gg_on_list;

/* contents.c */
gg_handler gg_on_open, gg_on_truncate, gg_on_exec;

/* entries.c */
gg_handler gg_on_mkdir, gg_on_make, gg_on_bind, gg_on_unlink, gg_on_rename, gg_on_link;
int gg_make_way(gg_found *found, mode_t type);

/* attributes.c */
gg_handler gg_on_chmod, gg_on_chown, gg_on_utime, gg_on_utimes, gg_on_utimensat, gg_on_setxattr;

/* holes.c */
gg_handler gg_on_write, gg_on_writev, gg_on_fallocate, gg_on_transfer;

/* notes.c */
gg_handler gg_on_removexattr;

#endif
