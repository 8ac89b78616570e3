/* Making, removing and moving names. */
#include "areas.h"
#include "calls.h"
#include "stage.h"

static bool is_folder(const gg_found *found) {
  return found->exists && S_ISDIR(found->status.st_mode);
}

/* Whether the kernel can be left to it. */
static bool is_plain(const gg_found *found) {
  return !found->took_detour && !found->entry.node && gg_is_free(found);
}

static int locate_parent(const gg_found *found, gg_entry *out) {
  gg_folder_of(out->view, found->entry.view);
  return gg_view_locate(out->view, out);
}

/* What the user could not do, the program cannot do in the view either. */
static int check_parent(const gg_found *found) {
  gg_entry parent;
  GG_TRY(locate_parent(found, &parent));
  if (parent.node && parent.node->attributes.has_mode && geteuid())
    return parent.node->attributes.mode & S_IWUSR ? 0 : -EACCES;
  return gg_checked(faccessat(AT_FDCWD, parent.path, W_OK | X_OK, AT_EACCESS));
}

/* Python's imports, among others, read a folder again only when its time has changed. */
static void touch_parent(const gg_found *found) {
  gg_found parent = {0};
  if (locate_parent(found, &parent.entry)) return;
  if (gg_is_free(&parent)) {
    utimensat(AT_FDCWD, parent.entry.path, (struct timespec[]){{0, UTIME_OMIT}, {0, UTIME_NOW}}, 0);
    return;
  }
  gg_attributes *set = &gg_node_obtain(parent.entry.view)->attributes;
  set->has_times[1] = true;
  set->times[1] = gg_now();
}

/* ---- Making ---- */

/* Leaves `found` at a path where the kernel may make the missing thing. If it then does not, the
 * slot stays empty, and the name missing. */
int gg_make_way(gg_found *found, mode_t type) {
  if (found->exists) return -EEXIST;
  if (type) gg_free_if_harmless(found, type);
  if (gg_is_free(found) && !(found->entry.node && found->entry.node->path)) return 0;
  GG_TRY(check_parent(found));
  if (!gg_is_free(found)) {
    gg_path slot;
    gg_view_new_slot(slot);
    gg_node_redirect(gg_node_obtain(found->entry.view), slot);
  }
  touch_parent(found);
  found->took_detour = true;
  return gg_view_locate(found->entry.view, &found->entry);
}

static long make(gg_call *call, mode_t type) {
  gg_found found;
  GG_TRY(gg_call_find(call, call->rule->at, GG_NAME, &found));
  GG_TRY(gg_make_way(&found, type));
  return gg_call_proceed_on(call, &found);
}

long gg_on_mkdir(gg_call *call) { return make(call, S_IFDIR); }

long gg_on_make(gg_call *call) { return make(call, 0); }

long gg_on_bind(gg_call *call) {
  gg_found found;
  int error = gg_call_find_socket(call, GG_NAME, &found);
  if (error) return error == -EAFNOSUPPORT ? GG_PROCEED : error;
  if (found.exists) return -EADDRINUSE;
  GG_TRY(gg_make_way(&found, 0));
  return gg_call_proceed_on_socket(call, &found);
}

/* ---- Removing ---- */

/* A free folder stays too, out of sight, if it still holds something that must. */
static int take_away(const gg_found *found) {
  if (!found->exists || !gg_is_free(found) || !remove(found->entry.path)) return 0;
  return errno == ENOTEMPTY ? 0 : -errno;
}

long gg_on_unlink(gg_call *call) {
  gg_found found;
  GG_TRY(gg_call_find(call, call->rule->at, GG_NAME, &found));
  if (is_plain(&found)) return GG_PROCEED;
  if (!found.exists) return -ENOENT;
  if (gg_call_flags(call) & AT_REMOVEDIR) {
    if (found.dots) return found.dots == 1 ? -EINVAL : -ENOTEMPTY;
    if (!is_folder(&found)) return -ENOTDIR;
    if (!gg_view_is_empty(&found.entry)) return -ENOTEMPTY;
  } else if (is_folder(&found) || found.ends_in_slash) {
    return is_folder(&found) ? -EISDIR : -ENOTDIR;
  }
  GG_TRY(check_parent(&found));
  GG_TRY(take_away(&found));
  gg_view_vacate(found.entry.view);
  touch_parent(&found);
  return 0;
}

/* ---- Moving ---- */

static int check_rename(const gg_found *from, const gg_found *to, unsigned flags) {
  if (flags & ~RENAME_NOREPLACE) return -EINVAL; /* as on a file system that cannot exchange */
  if (from->dots || to->dots) return -EBUSY;
  if (!from->exists) return -ENOENT;
  if (to->exists && flags & RENAME_NOREPLACE) return -EEXIST;
  if (!is_folder(from) && (from->ends_in_slash || to->ends_in_slash)) return -ENOTDIR;
  if (!strcmp(from->entry.view, to->entry.view)) return 0;
  if (gg_below(to->entry.view, from->entry.view)) return -EINVAL;
  if (gg_below(from->entry.view, to->entry.view)) return -ENOTEMPTY;
  GG_TRY(check_parent(from));
  GG_TRY(check_parent(to));
  if (!to->exists) return 0;
  if (is_folder(from) != is_folder(to)) return is_folder(to) ? -EISDIR : -ENOTDIR;
  return is_folder(to) && !gg_view_is_empty(&to->entry) ? -ENOTEMPTY : 0;
}

/* The stage is thrown away, so nothing old goes there, and nothing protected travels along. */
static bool may_really_move(const gg_found *from, const gg_found *to) {
  const char *path = from->entry.path;
  if (!gg_is_free(from)) return false;
  if (from->entry.is_redirected) return true;
  if (gg_area_of(path) != GG_WRITABLE && gg_holds_area(path, GG_PROTECTED)) return false;
  return (gg_is_free(to) && !to->entry.is_redirected) || gg_was_made(path) || !gg_is_old(path);
}

static int really_move(const gg_found *from, const gg_found *to) {
  int result = gg_is_free(to) ? gg_move_tree(from->entry.path, to->entry.path) : -ENOTEMPTY;
  if (result != -ENOTEMPTY) return result;
  gg_path slot;
  gg_view_new_slot(slot);
  GG_TRY(gg_move_tree(from->entry.path, slot));
  gg_node_redirect(gg_node_obtain(to->entry.view), slot);
  return 0;
}

static int seem_to_move(const gg_found *from, const gg_found *to) {
  gg_path beneath;
  GG_TRY(gg_view_beneath(to->entry.view, beneath));
  GG_TRY(take_away(to));
  bool is_back = !strcmp(beneath, from->entry.path) && gg_area_of(beneath) == GG_PROTECTED;
  gg_node_redirect(gg_node_obtain(to->entry.view), is_back ? NULL : from->entry.path);
  return 0;
}

long gg_on_rename(gg_call *call) {
  gg_found from, to;
  GG_TRY(gg_call_find(call, call->rule->at, GG_NAME, &from));
  GG_TRY(gg_call_find(call, call->rule->to, GG_NAME, &to));
  unsigned flags = call->rule->value ? (unsigned)gg_argument(call, call->rule->value) : 0;
  if (from.exists && gg_was_made(from.entry.path)) gg_free_if_harmless(&to, from.status.st_mode);
  bool is_real = may_really_move(&from, &to);
  if (is_real && is_plain(&from) && is_plain(&to) &&
      (!(flags & RENAME_EXCHANGE) || may_really_move(&to, &from)))
    return GG_PROCEED;
  GG_TRY(check_rename(&from, &to, flags));
  if (to.exists && gg_is_same_file(&from.status, &to.status)) return 0;
  GG_TRY((is_real ? really_move : seem_to_move)(&from, &to));
  gg_view_move_contents(from.entry.node, to.entry.view);
  gg_view_vacate(from.entry.view);
  touch_parent(&from);
  touch_parent(&to);
  return 0;
}

/* A second name for something that must stay is a redirection too. */
long gg_on_link(gg_call *call) {
  gg_found from, to;
  bool follows = gg_call_flags(call) & AT_SYMLINK_FOLLOW;
  GG_TRY(gg_call_find(call, call->rule->at, follows ? GG_FOLLOW : GG_STAY, &from));
  if (!from.exists) return -ENOENT;
  GG_TRY(gg_call_find(call, call->rule->to, GG_NAME, &to));
  if (to.exists) return -EEXIST;
  if (to.ends_in_slash) return -ENOENT;
  bool is_real = gg_are_contents_free(&from);
  if (is_real && !from.took_detour && is_plain(&to)) return GG_PROCEED;
  if (is_folder(&from) || (from.is_nameless && !is_real)) return -EPERM;
  if (!is_real) {
    GG_TRY(check_parent(&to));
    gg_node *node = gg_node_obtain(to.entry.view);
    gg_node_redirect(node, from.entry.path);
    if (from.entry.node) node->attributes = from.entry.node->attributes;
    touch_parent(&to);
    return 0;
  }
  GG_TRY(gg_make_way(&to, 0));
  int how = from.is_nameless ? AT_SYMLINK_FOLLOW : 0;
  if (!linkat(AT_FDCWD, from.entry.path, AT_FDCWD, to.entry.path, how)) return 0;
  return errno == EXDEV && !from.is_nameless ? gg_copy_tree(from.entry.path, to.entry.path)
                                             : -errno;
}
