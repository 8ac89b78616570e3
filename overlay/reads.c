/* Calls that only look, and must see the view. */
#include "calls.h"

/* Where the way was plain, the kernel's own error is the truest. */
static long fail(const gg_found *found, int error) {
  return found->took_detour ? error : GG_PROCEED;
}

long gg_on_look(gg_call *call) {
  gg_found found;
  int error = gg_call_find_by_flags(call, &found);
  return error ? fail(&found, error) : gg_call_proceed_on(call, &found);
}

long gg_on_connect(gg_call *call) {
  gg_found found;
  int error = gg_call_find_socket(call, GG_FOLLOW, &found);
  return error ? fail(&found, error) : gg_call_proceed_on_socket(call, &found);
}

static long amend_stat(gg_call *call, long result) {
  const gg_attributes *set = &call->kept.attributes;
  uint64_t address = gg_argument(call, call->rule->value);
  struct stat status;
  if (result || gg_tracee_read(call->tracee, address, &status, sizeof status)) return result;
  if (set->has_mode) status.st_mode = (status.st_mode & S_IFMT) | set->mode;
  if (set->has_times[0]) status.st_atim = set->times[0];
  if (set->has_times[1]) status.st_mtim = set->times[1];
  return gg_tracee_write(call->tracee, address, &status, sizeof status);
}

static long amend_statx(gg_call *call, long result) {
  const gg_attributes *set = &call->kept.attributes;
  uint64_t address = gg_argument(call, call->rule->value);
  struct statx status;
  if (result || gg_tracee_read(call->tracee, address, &status, sizeof status)) return result;
  if (set->has_mode) status.stx_mode = (uint16_t)((status.stx_mode & S_IFMT) | set->mode);
  struct statx_timestamp *times[] = {&status.stx_atime, &status.stx_mtime};
  for (int i = 0; i < 2; i++)
    if (set->has_times[i])
      *times[i] = (struct statx_timestamp){set->times[i].tv_sec, (uint32_t)set->times[i].tv_nsec};
  return gg_tracee_write(call->tracee, address, &status, sizeof status);
}

static long look_and_amend(gg_call *call, long (*amend)(gg_call *, long)) {
  gg_found found;
  int error = gg_call_find_by_flags(call, &found);
  if (error) return fail(&found, error);
  const gg_attributes *set = found.entry.node ? &found.entry.node->attributes : NULL;
  if (set && (set->has_mode || set->has_times[0] || set->has_times[1])) {
    call->kept.attributes = *set;
    call->afterwards = amend;
  }
  return gg_call_proceed_on(call, &found);
}

long gg_on_stat(gg_call *call) { return look_and_amend(call, amend_stat); }

long gg_on_statx(gg_call *call) { return look_and_amend(call, amend_statx); }

/* The links of /proc name what is behind the view. */
long gg_on_readlink(gg_call *call) {
  gg_found found;
  int error = gg_call_find_by_flags(call, &found);
  if (error) return fail(&found, error);
  gg_path target = "", view;
  if (!gg_below(found.entry.path, "/proc") ||
      readlink(found.entry.path, target, sizeof target - 1) < 0 || target[0] != '/' ||
      gg_view_name_of(target, view) || !strcmp(target, view))
    return gg_call_proceed_on(call, &found);
  size_t length = GG_MIN(strlen(view), (uint32_t)gg_argument(call, call->rule->value + 1));
  GG_TRY(gg_tracee_write(call->tracee, gg_argument(call, call->rule->value), view, length));
  return (long)length;
}

long gg_on_getcwd(gg_call *call) {
  gg_path path, view;
  if (gg_descriptor_path(call->tracee->thread, AT_FDCWD, path) || path[0] != '/' ||
      gg_view_name_of(path, view) || !strcmp(path, view) || access(path, F_OK))
    return GG_PROCEED;
  size_t size = strlen(view) + 1;
  if (size > gg_argument(call, 2)) return -ERANGE;
  GG_TRY(gg_tracee_write(call->tracee, gg_argument(call, 1), view, size));
  return (long)size;
}
