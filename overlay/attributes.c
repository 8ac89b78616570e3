/* Modes, owners and times. For something that must stay as it is they are only remembered, so that
 * touching a large file copies nothing. */
#include "areas.h"
#include "calls.h"

typedef int setter(gg_call *call, gg_attributes *attributes);

static long change(gg_call *call, setter *set) {
  gg_found found;
  GG_TRY(gg_call_find_by_flags(call, &found));
  if (!found.exists) return -ENOENT;
  if (gg_are_contents_free(&found)) {
    /* What was remembered while it was not free must not hide this. */
    if (set && found.entry.node && found.entry.node->was_set && S_ISDIR(found.status.st_mode))
      GG_TRY(set(call, &found.entry.node->attributes));
    return gg_call_proceed_on(call, &found);
  }
  if (!set) return -EOPNOTSUPP;
  if (found.is_nameless) return 0;
  gg_node *node = gg_node_obtain(found.entry.view);
  node->was_set = true;
  return set(call, &node->attributes);
}

static int set_mode(gg_call *call, gg_attributes *attributes) {
  attributes->has_mode = true;
  attributes->mode = gg_argument(call, call->rule->value) & ALLPERMS;
  return 0;
}

static int set_nothing(__attribute__((unused)) gg_call *call,
                       __attribute__((unused)) gg_attributes *attributes) {
  return 0;
}

/* The three kinds of call give pairs of seconds, with microseconds, and with nanoseconds. */
static int set_times(gg_call *call, gg_attributes *attributes, long nanoseconds_per_part) {
  uint64_t address = gg_argument(call, call->rule->value);
  long numbers[4];
  size_t each = nanoseconds_per_part ? 2 : 1;
  if (address) GG_TRY(gg_tracee_read(call->tracee, address, numbers, 2 * each * sizeof(long)));
  for (size_t i = 0; i < 2; i++) {
    struct timespec time = {.tv_nsec = UTIME_NOW};
    if (address)
      time =
          (struct timespec){numbers[each * i], numbers[each * i + each - 1] * nanoseconds_per_part};
    if (time.tv_nsec == UTIME_OMIT) continue;
    attributes->has_times[i] = true;
    attributes->times[i] = time.tv_nsec == UTIME_NOW ? gg_now() : time;
  }
  return 0;
}

static int set_seconds(gg_call *call, gg_attributes *set) { return set_times(call, set, 0); }
static int set_microseconds(gg_call *call, gg_attributes *set) {
  return set_times(call, set, 1000);
}
static int set_nanoseconds(gg_call *call, gg_attributes *set) { return set_times(call, set, 1); }

long gg_on_chmod(gg_call *call) { return change(call, set_mode); }
long gg_on_chown(gg_call *call) { return change(call, set_nothing); }
long gg_on_utime(gg_call *call) { return change(call, set_seconds); }
long gg_on_utimes(gg_call *call) { return change(call, set_microseconds); }
long gg_on_utimensat(gg_call *call) { return change(call, set_nanoseconds); }

/* Programs expect file systems without these. */
long gg_on_setxattr(gg_call *call) { return change(call, NULL); }
