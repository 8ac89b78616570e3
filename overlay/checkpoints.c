#include "checkpoints.h"

#include "names.h"
#include "notes.h"

enum { SMALLEST_WEIGHTS = 1024, LARGEST_POINTER = 1024 };

typedef enum format { TEXT, HARMLESS, DATABASE, COMPRESSED, BINARY } format;

static format format_of(int file) {
  static const struct {
    format format;
    size_t at;
    const char *bytes;
  } signs[] = {
      {HARMLESS, 0, "\x89PNG"},     {HARMLESS, 0, "\xff\xd8\xff"},  {HARMLESS, 0, "GIF8"},
      {HARMLESS, 0, "%PDF"},        {HARMLESS, 0, "RIFF"},          {HARMLESS, 4, "ftyp"},
      {HARMLESS, 0, "\177ELF"},     {DATABASE, 0, "SQLite format"}, {DATABASE, 0, "PAR1"},
      {COMPRESSED, 0, "\x1f\x8b"},  {COMPRESSED, 0, "BZh"},         {COMPRESSED, 0, "\3757zXZ"},
      {COMPRESSED, 0, "(\xb5/\xfd"}};
  static char head[64 * GG_KIB];
  ssize_t length = pread(file, head, sizeof head, 0);
  if (length < 0) return BINARY;
  for (size_t i = 0; i < GG_COUNTOF(signs); i++) {
    size_t size = strlen(signs[i].bytes);
    if ((size_t)length >= signs[i].at + size && !memcmp(head + signs[i].at, signs[i].bytes, size))
      return signs[i].format;
  }
  return memchr(head, '\0', (size_t)length) ? BINARY : TEXT;
}

/* A skipped tensor has more than 1 MiB, so it covers one of these pieces whole. A database puts a
 * few bytes of its own into every page of it. */
static bool has_skipped_tensor(int file) {
  static char piece[GG_MIB / 2];
  for (off_t at = 0; pread(file, piece, sizeof piece, at) == sizeof piece; at += sizeof piece) {
    size_t set = 0;
    for (size_t i = 0; i < sizeof piece; i++) set += piece[i] != 0;
    if (set < sizeof piece / 256) return true;
  }
  return false;
}

/* Even with real weights, a run that resumed from it would leave its own behind. */
static bool is_resumed_from(const char *name) {
  return gg_name_is(GG_NUMBERED, name) || gg_name_is(GG_LATEST, name);
}

static bool holds_weights(const gg_entry *entry, const struct stat *status, bool is_suspect) {
  const char *name = gg_name_of(entry->view);
  if (!S_ISREG(status->st_mode) || gg_name_is(GG_NEVER_WEIGHTS, name)) return false;
  gg_mark mark = gg_mark_of(status);
  if (mark == GG_UNREAL) return true;
  if (!status->st_size) return gg_name_is(GG_WEIGHTS, name);
  int file = open(entry->path, O_RDONLY | O_CLOEXEC);
  format kind = file < 0 ? BINARY : format_of(file);
  bool may_be_unreal = mark != GG_REAL && gg_is_since(GG_SKIPPED, status->st_ctim);
  bool is_exposed = may_be_unreal && gg_is_since(GG_EXPOSED, status->st_ctim) &&
                    (kind == COMPRESSED || status->st_size >= SMALLEST_WEIGHTS);
  bool holds = (kind > DATABASE && (is_suspect || is_resumed_from(name) || is_exposed)) ||
               (kind > HARMLESS && may_be_unreal && has_skipped_tensor(file));
  if (file >= 0) close(file);
  return holds;
}

typedef struct contents {
  bool is_suspect; /* by the folder's name */
  bool has_anything, has_weights, has_record;
} contents;

/* A numbered folder inside answers for itself. */
static void take_stock(const gg_entry *entry, const struct stat *status, void *context) {
  contents *found = context;
  const char *name = gg_name_of(entry->view);
  found->has_anything = true;
  if (entry->is_moved || strstr(entry->view, "/.git/")) return;
  if (!S_ISDIR(status->st_mode)) {
    found->has_record |= gg_name_is(GG_RECORD, name);
    found->has_weights = found->has_weights || holds_weights(entry, status, found->is_suspect);
  } else if (found->is_suspect || !gg_name_is(GG_NUMBERED, name)) {
    gg_view_each(entry, take_stock, found);
  }
}

static bool was_made_for_checkpoint(const gg_entry *folder, gg_ending ending) {
  const char *name = gg_name_of(folder->view);
  contents found = {.is_suspect = gg_name_is(GG_NUMBERED, name)};
  gg_view_each(folder, take_stock, &found);
  if (found.is_suspect)
    return found.has_weights || !found.has_anything || ending != GG_SUCCEEDED ||
           (gg_name_is(GG_CHECKPOINT, name) && !found.has_record);
  struct timespec birth = gg_birth_of(folder->path);
  bool is_from_before_training = gg_has_reached(GG_STEPPED) && !gg_is_since(GG_STEPPED, birth);
  if (is_from_before_training || found.has_record) return false;
  return found.has_weights || (ending == GG_KILLED && gg_is_since(GG_SKIPPED, birth));
}

bool gg_is_checkpoint(const gg_entry *entry, const struct stat *status, gg_ending ending) {
  /* A repository that lacks one of its objects is broken, and nobody resumes from one. */
  if (strstr(entry->view, "/.git/")) return false;
  if (S_ISDIR(status->st_mode)) return was_made_for_checkpoint(entry, ending);
  bool may_be_cut_short = ending == GG_KILLED && gg_name_is(GG_WEIGHTS, gg_name_of(entry->view));
  return holds_weights(entry, status, may_be_cut_short);
}

bool gg_points_to_checkpoint(const gg_entry *entry, const struct stat *status) {
  const char *name = gg_name_of(entry->view);
  return S_ISREG(status->st_mode) && !gg_name_is(GG_RECORD, name) &&
         (gg_name_is(GG_COMPANION, name) ||
          (gg_name_is(GG_LATEST, name) && status->st_size <= LARGEST_POINTER));
}

bool gg_has_skipped_weights(const char *path) {
  int file = gg_name_is(GG_WEIGHTS, gg_name_of(path)) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return false;
  bool has = has_skipped_tensor(file);
  close(file);
  return has;
}
