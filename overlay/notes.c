#include "notes.h"

#include <time.h>

#include "areas.h"
#include "calls.h"

typedef struct marked {
  int descriptor; /* keeps the file's number from being reused, and follows its name */
  gg_mark mark;
  struct stat status;
} marked;

static struct timespec milestones[GG_MILESTONES];
static GG_VECTOR(marked) files;

bool gg_has_reached(gg_milestone milestone) { return milestones[milestone].tv_sec; }

bool gg_is_since(gg_milestone milestone, struct timespec time) {
  return gg_has_reached(milestone) && !gg_is_later(milestones[milestone], time);
}

/* A file is real as it was saved. It is unreal until it is saved again. */
gg_mark gg_mark_of(const struct stat *status) {
  for (size_t i = 0; i < files.count; i++) {
    const marked *file = &files.items[i];
    if (gg_is_same_file(&file->status, status))
      return file->mark != GG_REAL || file->status.st_size == status->st_size ? file->mark
                                                                              : GG_UNMARKED;
  }
  return GG_UNMARKED;
}

static void forget_removed_and(const struct stat *other) {
  for (size_t i = files.count; i--;) {
    struct stat now;
    if (!fstat(files.items[i].descriptor, &now) && now.st_nlink && !gg_is_same_file(&now, other))
      continue;
    close(files.items[i].descriptor);
    files.items[i] = files.items[--files.count];
  }
}

void gg_mark_file(const char *path, const struct stat *status, gg_mark mark) {
  enum { MOST_FILES = 512 }; /* apart from the unreal ones */
  forget_removed_and(status);
  /* Before anything is skipped, a file needs nobody to speak for it. */
  if (mark != GG_UNREAL && (!gg_has_reached(GG_SKIPPED) || files.count > MOST_FILES)) return;
  int descriptor = open(path, O_PATH | O_CLOEXEC);
  if (descriptor >= 0) GG_PUSH(files, ((marked){descriptor, mark, *status}));
}

static int mark_file(gg_call *call, gg_mark mark) {
  gg_found found;
  GG_TRY(gg_call_find_by_flags(call, &found));
  if (found.exists && S_ISREG(found.status.st_mode) && gg_are_contents_free(&found))
    gg_mark_file(found.entry.path, &found.status, mark);
  return 0;
}

void gg_each_doubtful_file(void (*visit)(const char *path, gg_mark mark)) {
  for (const marked *file = files.items; file < files.items + files.count; file++) {
    gg_path path;
    struct stat now;
    if (file->mark != GG_REAL && !fstat(file->descriptor, &now) && now.st_nlink &&
        !gg_descriptor_path(getpid(), file->descriptor, path))
      visit(path, file->mark);
  }
}

/* Files get their times from a clock that ticks more rarely. Waiting for its next tick tells those
 * from before the note from those after it. */
static struct timespec next_tick(void) {
  struct timespec noted = gg_now(), tick;
  while (!clock_gettime(CLOCK_REALTIME_COARSE, &tick) && !gg_is_later(tick, noted)) usleep(200);
  return tick;
}

long gg_on_removexattr(gg_call *call) {
  static const char *const names[GG_MILESTONES] = {"present", "skipped", "exposed", "stepped"};
  gg_path name;
  GG_TRY(gg_tracee_read_path(call->tracee, gg_argument(call, call->rule->value), name));
  if (strncmp(name, GG_NOTE_PREFIX, strlen(GG_NOTE_PREFIX)) != 0) return gg_on_setxattr(call);
  const char *note = name + strlen(GG_NOTE_PREFIX);
  if (!strcmp(note, "unreal")) return mark_file(call, GG_UNREAL);
  if (!strcmp(note, "real")) return mark_file(call, GG_REAL);
  for (gg_milestone i = GG_SKIPPED; i < GG_MILESTONES; i++)
    if (!strcmp(note, names[i]) && !gg_has_reached(i)) milestones[i] = next_tick();
  return 0;
}
