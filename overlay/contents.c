/* Opening a file. One that must stay as it is goes to the stage first, if it may be written. */
#include "areas.h"
#include "calls.h"
#include "stage.h"

#define WORTH_A_WORD (1024 * GG_MIB)

static int check_writable(const gg_found *found) {
  const gg_node *node = found->entry.node;
  if (!node || !node->attributes.has_mode || !geteuid())
    return gg_checked(faccessat(AT_FDCWD, found->entry.path, W_OK, AT_EACCESS));
  return node->attributes.mode & S_IWUSR ? 0 : -EACCES;
}

static int copy_to_stage(gg_found *found, bool with_contents) {
  if (found->is_nameless) return -EACCES;
  gg_path slot;
  gg_view_new_slot(slot);
  if (with_contents && (size_t)found->status.st_blocks * 512 > WORTH_A_WORD)
    gg_say("dry run: copying %s, which is opened for writing. With --writable it is used in place",
           found->entry.view);
  if (with_contents)
    GG_TRY(gg_copy_tree(found->entry.path, slot));
  else
    GG_TRY(gg_checked(mknod(slot, S_IFREG, 0)));

  gg_node *node = gg_node_obtain(found->entry.view);
  const gg_attributes *set = &node->attributes;
  struct timespec times[2];
  for (int i = 0; i < 2; i++)
    times[i] = set->has_times[i] ? set->times[i] : (struct timespec){.tv_nsec = UTIME_OMIT};
  if (with_contents) utimensat(AT_FDCWD, slot, times, 0);
  chmod(slot, set->has_mode ? set->mode : found->status.st_mode & ALLPERMS);
  node->attributes = (gg_attributes){0};
  gg_node_redirect(node, slot);
  found->took_detour = true;
  return gg_view_locate(found->entry.view, &found->entry);
}

static int prepare_to_write(gg_found *found, bool keeps_contents) {
  if (!S_ISREG(found->status.st_mode) || gg_are_contents_free(found)) return 0;
  GG_TRY(check_writable(found));
  return copy_to_stage(found, keeps_contents);
}

long gg_on_open(gg_call *call) {
  const gg_rule *rule = call->rule;
  int flags = rule->value ? (int)gg_argument(call, rule->value) : rule->implied;
  if (flags & O_PATH) flags &= O_NOFOLLOW;
  bool writes = flags & (O_ACCMODE | O_TRUNC), creates = flags & O_CREAT;
  bool must_be_new = creates && flags & O_EXCL;
  gg_last_link last = must_be_new ? GG_NAME : flags & O_NOFOLLOW ? GG_STAY : GG_FOLLOW;
  gg_found found;
  int error = gg_call_find(call, rule->at, last, &found);
  if (error) return writes || creates || found.took_detour ? error : GG_PROCEED;

  if (creates && found.ends_in_slash) return -EISDIR;
  if (found.exists && must_be_new) return -EEXIST;
  if (!found.exists && !creates) return -ENOENT;
  if (!found.exists) {
    GG_TRY(gg_make_way(&found, S_IFREG));
  } else if ((flags & O_TMPFILE) == O_TMPFILE && S_ISDIR(found.status.st_mode)) {
    found.took_detour |= !gg_is_free(&found);
    if (!gg_is_free(&found)) gg_set_path(found.entry.path, gg_stage);
  } else if (writes) {
    GG_TRY(prepare_to_write(&found, !(flags & O_TRUNC)));
  }
  return gg_call_proceed_on(call, &found);
}

long gg_on_truncate(gg_call *call) {
  gg_found found;
  GG_TRY(gg_call_find_by_flags(call, &found));
  if (!found.exists) return -ENOENT;
  GG_TRY(prepare_to_write(&found, gg_argument(call, 2) != 0));
  return gg_call_proceed_on(call, &found);
}

/* The kernel goes by the mode of the file that it is given. */
long gg_on_exec(gg_call *call) {
  gg_found found;
  int error = gg_call_find_by_flags(call, &found);
  if (error) return found.took_detour ? error : GG_PROCEED;
  const gg_node *node = found.entry.node;
  if (found.exists && S_ISREG(found.status.st_mode) && node && node->attributes.has_mode)
    GG_TRY(copy_to_stage(&found, true));
  return gg_call_proceed_on(call, &found);
}
