#include "publish.h"

#include "areas.h"
#include "names.h"
#include "notes.h"
#include "report.h"
#include "stage.h"

typedef struct run {
  gg_ending ending;
  size_t checkpoints, published;
  GG_VECTOR(char *) pointers; /* which wait until it is known what they can point to */
} run;

static void hold_checkpoint(run *r, const char *view, const struct stat *status) {
  r->checkpoints++;
  gg_report(GG_HELD_CHECKPOINT, view, S_ISDIR(status->st_mode));
}

/* A link keeps the file one with what a process may still be writing. One to an old file would
 * change that, so it becomes a copy. */
static void put_in_place(run *r, const gg_entry *entry) {
  gg_path folder;
  struct stat status;
  gg_folder_of(folder, entry->view);
  if (!entry->is_moved && !stat(folder, &status) && status.st_mode & S_ISGID &&
      lchown(entry->path, -1, status.st_gid))
    errno = 0; /* it keeps the user's own group */
  bool is_linked = !entry->is_moved && !link(entry->path, entry->view);
  int error = is_linked ? 0 : gg_copy_tree(entry->path, entry->view);
  if (error) gg_report_failure(entry->view, -error);
  r->published += !error;
}

static bool is_unchanged(const struct stat *copy, const struct stat *real) {
  return copy->st_mode == real->st_mode && copy->st_size == real->st_size &&
         !memcmp(&copy->st_mtim, &real->st_mtim, sizeof real->st_mtim);
}

static bool is_in_old_checkpoint(const char *view) {
  gg_path folder;
  gg_folder_of(folder, view);
  return gg_name_is(GG_CHECKPOINT, gg_name_of(folder)) && gg_is_old(folder) &&
         !gg_name_is(GG_RECORD, gg_name_of(view));
}

/* The journal of an old database would change it as surely as a write. */
static bool is_journal_of_old_file(const char *view) {
  if (!gg_name_is(GG_JOURNAL, gg_name_of(view))) return false;
  gg_path owner;
  gg_set_path(owner, view);
  char *end = owner + strlen(owner);
  while (!strchr("-.", *end) || !*end) end--;
  *end = '\0';
  return !access(owner, F_OK) && gg_is_old(owner);
}

/* So would the new files of a repository, such as its branches. */
static bool is_old_repository(const char *view) {
  const char *name = gg_name_of(view);
  return (!strcmp(name, ".git") || !strcmp(name, ".hg")) && !access(view, F_OK);
}

static int report_if_missing(const char *name, void *folder) {
  gg_entry *entry = gg_new(sizeof *entry);
  struct stat status;
  *entry = *(const gg_entry *)folder;
  if (!gg_view_descend(entry, name) && lstat(entry->path, &status) && !lstat(entry->view, &status))
    gg_report(GG_HELD_REMOVAL, entry->view, S_ISDIR(status.st_mode));
  free(entry);
  return 0;
}

/* Whether an old thing has left its name for this one, and has not merely been given a second.
 * Weights are too large to copy for that. */
static bool has_moved(const gg_entry *entry, const struct stat *status) {
  gg_entry origin;
  return entry->is_moved &&
         (!S_ISREG(status->st_mode) || gg_name_is(GG_WEIGHTS, gg_name_of(entry->view)) ||
          gg_view_locate(entry->path, &origin) || strcmp(origin.path, entry->path) != 0);
}

static gg_visitor publish;

static void publish_new_folder(run *r, const gg_entry *entry, const struct stat *status) {
  if (mkdir(entry->view, (status->st_mode & ACCESSPERMS) | S_IRWXU)) {
    gg_report_failure(entry->view, errno);
    return;
  }
  size_t checkpoints = r->checkpoints, published = r->published;
  gg_view_each(entry, publish, r);
  if (r->checkpoints > checkpoints && r->published == published) {
    rmdir(entry->view);
    return;
  }
  struct stat made;
  if (!(status->st_mode & S_IWUSR) && !stat(entry->view, &made))
    chmod(entry->view, made.st_mode & ALLPERMS & ~S_IWUSR);
  r->published++;
}

static void publish_over(run *r, const gg_entry *entry, const struct stat *status,
                         const struct stat *real) {
  bool is_folder = S_ISDIR(real->st_mode);
  if (is_folder && S_ISDIR(status->st_mode) && !is_old_repository(entry->view) &&
      !gg_is_checkpoint(entry, status, r->ending)) {
    gg_each_name(entry->view, report_if_missing, (void *)entry);
    gg_view_each(entry, publish, r);
  } else if (gg_area_of(entry->view) == GG_OUTPUT && !is_unchanged(status, real) &&
             !unlink(entry->view)) {
    put_in_place(r, entry);
  } else if (!is_unchanged(status, real)) {
    gg_report(GG_HELD_CHANGE, entry->view, is_folder);
  }
}

static void publish(const gg_entry *entry, const struct stat *status, void *context) {
  run *r = context;
  struct stat real;
  bool is_folder = S_ISDIR(status->st_mode);
  if (has_moved(entry, status) ||
      (is_journal_of_old_file(entry->view) && access(entry->view, F_OK)))
    gg_report(GG_HELD_CREATION, entry->view, is_folder);
  else if (!lstat(entry->view, &real))
    publish_over(r, entry, status, &real);
  else if (gg_is_checkpoint(entry, status, r->ending) || is_in_old_checkpoint(entry->view))
    hold_checkpoint(r, entry->view, status);
  else if (is_folder)
    publish_new_folder(r, entry, status);
  else if (S_ISLNK(status->st_mode) || gg_points_to_checkpoint(entry, status))
    GG_PUSH(r->pointers, gg_copy_text(entry->view));
  else if (!S_ISSOCK(status->st_mode))
    put_in_place(r, entry);
}

static void publish_below(run *r, const gg_entry *folder) {
  gg_entry *entry = gg_new(sizeof *entry);
  for (size_t i = 0; i < folder->node->children.count; i++) {
    const gg_node *node = folder->node->children.items[i];
    struct stat status;
    *entry = *folder;
    if (gg_view_descend(entry, node->name)) continue;
    if (!node->path && is_old_repository(entry->view)) {
      gg_report(GG_HELD_CHANGE, entry->view, true);
      continue;
    }
    if (node->path && !lstat(entry->path, &status))
      publish(entry, &status, r);
    else if ((node->path || node->was_set) && !lstat(entry->view, &status))
      gg_report(node->path ? GG_HELD_REMOVAL : GG_HELD_CHANGE, entry->view,
                S_ISDIR(status.st_mode));
    if (!node->path) publish_below(r, entry);
  }
  free(entry);
}

/* Whether the program could follow a link, and nobody else will be able to. */
static bool leads_to_something_held(const gg_entry *link) {
  gg_found found;
  struct stat status;
  return !gg_resolve(getpid(), AT_FDCWD, link->view, GG_FOLLOW, &found) && found.exists &&
         lstat(found.entry.view, &status);
}

static void publish_pointers(run *r) {
  for (size_t i = 0; i < r->pointers.count; i++) {
    gg_entry entry;
    struct stat status;
    if (!gg_view_locate(r->pointers.items[i], &entry) && !lstat(entry.path, &status)) {
      gg_path folder;
      gg_folder_of(folder, entry.view);
      bool is_held = S_ISLNK(status.st_mode) ? leads_to_something_held(&entry) : r->checkpoints > 0;
      if (is_held || access(folder, F_OK))
        gg_report(GG_HELD_CHECKPOINT, entry.view, false);
      else
        put_in_place(r, &entry);
    }
    free(r->pointers.items[i]);
  }
  free((void *)r->pointers.items);
}

/* It was written in place: in a temporary folder, in a cache, or where the user has allowed it. */
static void withdraw(const char *path, gg_mark mark) {
  if (gg_below(path, gg_stage) || (mark == GG_SPARSE && !gg_has_skipped_weights(path))) return;
  if (gg_area_of(path) == GG_WRITABLE) {
    gg_report(GG_WRITTEN_UNREAL, path, false);
    return;
  }
  gg_path folder;
  gg_folder_of(folder, path);
  bool is_whole = gg_name_is(GG_CHECKPOINT, gg_name_of(folder)) && !gg_is_old(folder) &&
                  !gg_holds_area(folder, GG_TEMPORARY);
  gg_remove_tree(is_whole ? folder : path);
  gg_report(GG_HELD_CHECKPOINT, is_whole ? folder : path, is_whole);
}

void gg_publish(gg_ending ending) {
  run r = {ending};
  gg_entry root;
  if (!gg_view_locate("/", &root)) publish_below(&r, &root);
  publish_pointers(&r);
  gg_each_doubtful_file(withdraw);
}
