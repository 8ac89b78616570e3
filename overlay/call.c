/* Reading a call's paths, and giving it others. */
#include <sys/socket.h>
#include <sys/un.h>

#include "calls.h"

int gg_call_flags(const gg_call *call) {
  return call->rule->flags ? (int)gg_argument(call, call->rule->flags) : call->rule->implied;
}

int gg_call_find(gg_call *call, gg_place_arguments at, gg_last_link last, gg_found *out) {
  out->took_detour = false;
  int folder = at.folder ? (int)gg_argument(call, at.folder) : AT_FDCWD;
  uint64_t address = at.path ? gg_argument(call, at.path) : 0;
  gg_path text;
  text[0] = '\0';
  if (address) GG_TRY(gg_tracee_read_path(call->tracee, address, text));
  bool may_be_empty = call->rule->flags && gg_call_flags(call) & AT_EMPTY_PATH;
  bool is_descriptor = !text[0] && (address ? may_be_empty : folder != AT_FDCWD || !at.path);
  if (!is_descriptor) return gg_resolve(call->tracee->thread, folder, text, last, out);

  GG_TRY(gg_descriptor_path(call->tracee->thread, folder, text));
  if (folder == AT_FDCWD)
    snprintf(text, sizeof text, "/proc/self/cwd");
  else
    snprintf(text, sizeof text, "/proc/self/fd/%d", folder);
  int result = gg_resolve(call->tracee->thread, AT_FDCWD, text, GG_FOLLOW, out);
  out->took_detour = false;
  return result;
}

int gg_call_find_by_flags(gg_call *call, gg_found *out) {
  bool stays = gg_call_flags(call) & AT_SYMLINK_NOFOLLOW;
  return gg_call_find(call, call->rule->at, stays ? GG_STAY : GG_FOLLOW, out);
}

long gg_call_proceed_on(gg_call *call, const gg_found *found) {
  if (!found->took_detour) return GG_PROCEED;
  char *end = stpcpy(call->replacement, found->entry.path);
  if (found->ends_in_slash) end = stpcpy(end, "/");
  call->replacement_size = (size_t)(end + 1 - call->replacement);
  call->replaced = call->rule->at.path;
  return GG_PROCEED;
}

enum { ADDRESS = 2, ADDRESS_SIZE = 3 };

int gg_call_find_socket(gg_call *call, gg_last_link last, gg_found *out) {
  out->took_detour = false;
  struct {
    struct sockaddr_un address;
    char end;
  } given = {0};
  size_t size = GG_MIN((socklen_t)gg_argument(call, ADDRESS_SIZE), sizeof given.address);
  GG_TRY(gg_tracee_read(call->tracee, gg_argument(call, ADDRESS), &given, size));
  if (given.address.sun_family != AF_UNIX || !given.address.sun_path[0]) return -EAFNOSUPPORT;
  return gg_resolve(call->tracee->thread, AT_FDCWD, given.address.sun_path, last, out);
}

long gg_call_proceed_on_socket(gg_call *call, const gg_found *found) {
  if (!found->took_detour) return GG_PROCEED;
  struct sockaddr_un address = {AF_UNIX};
  size_t length = strlen(found->entry.path);
  if (length >= sizeof address.sun_path) return -ENAMETOOLONG;
  memcpy(address.sun_path, found->entry.path, length);
  memcpy(call->replacement, &address, sizeof address);
  call->made.args[ADDRESS_SIZE - 1] = call->replacement_size = sizeof address;
  call->replaced = ADDRESS;
  return GG_PROCEED;
}
