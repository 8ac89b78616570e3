#include "support.h"

#include <search.h>
#include <stdarg.h>
#include <time.h>

void gg_say(const char *format, ...) {
  char text[2 * PATH_MAX];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  for (char *c = text; *c; c++)
    if ((unsigned char)*c < ' ' || *c == '\177') *c = '?';
  fprintf(stderr, "ghostgpu: %s\n", text);
}

static void *needed(void *memory) {
  if (memory) return memory;
  gg_say("no memory is left to keep track of the program's files");
  _exit(1);
}

void *gg_resize(void *memory, size_t size) { return needed(realloc(memory, size)); }

void *gg_new(size_t size) { return needed(calloc(1, size)); }

char *gg_copy_text(const char *text) { return needed(strdup(text)); }

static int compare(const void *a, const void *b) { return strcmp(a, b); }

bool gg_set_has(const gg_set *set, const char *text) { return tfind(text, &set->root, compare); }

void gg_set_add(gg_set *set, const char *text) {
  if (!gg_set_has(set, text)) needed(tsearch(gg_copy_text(text), &set->root, compare));
}

int gg_join(gg_path out, const char *folder, const char *name) {
  size_t length = strlen(folder), added = strlen(name);
  if (length + added + 3 > PATH_MAX) return -ENAMETOOLONG; /* with room for a last slash */
  memmove(out, folder, length + 1);
  if (added && length > 1) out[length++] = '/';
  memcpy(out + length, name, added + 1);
  return 0;
}

void gg_set_path(gg_path out, const char *path) { memmove(out, path, strlen(path) + 1); }

void gg_folder_of(gg_path out, const char *path) {
  gg_set_path(out, path);
  char *slash = strrchr(out, '/');
  slash[slash == out] = '\0';
}

const char *gg_name_of(const char *path) { return strrchr(path, '/') + 1; }

const char *gg_below(const char *path, const char *folder) {
  if (!folder[1]) return path + 1;
  size_t length = strlen(folder);
  if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/')) return NULL;
  return path + length + (path[length] == '/');
}

long long gg_read_field(const char *path, const char *label, int base) {
  char text[1024];
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return -1;
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length > 0 ? length : 0] = '\0';
  const char *found = strstr(text, label);
  return found ? strtoll(found + strlen(label), NULL, base) : -1;
}

bool gg_is_later(struct timespec time, struct timespec than) {
  return time.tv_sec != than.tv_sec ? time.tv_sec > than.tv_sec : time.tv_nsec > than.tv_nsec;
}

struct timespec gg_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

struct timespec gg_birth_of(const char *path) {
  struct statx status = {0};
  statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status);
  struct statx_timestamp stamp =
      status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
  return (struct timespec){stamp.tv_sec, stamp.tv_nsec};
}
