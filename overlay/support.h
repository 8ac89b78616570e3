/* Memory and text. Without memory the overlay ends, and takes the program with it, which is safe.
 */
#ifndef GG_OVERLAY_SUPPORT_H
#define GG_OVERLAY_SUPPORT_H

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GG_COUNTOF(array) (sizeof(array) / sizeof((array)[0]))
#define GG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GG_KIB ((size_t)1 << 10)
#define GG_MIB ((size_t)1 << 20)

/* Functions here answer as system calls do: a failure is a negative errno. */
#define GG_TRY(call)                      \
  do {                                    \
    long gg_try_ = (call);                \
    if (gg_try_ < 0) return (int)gg_try_; \
  } while (0)
static inline int gg_checked(long result) { return result < 0 ? -errno : 0; }

typedef char gg_path[PATH_MAX];

__attribute__((format(printf, 1, 2))) void gg_say(const char *format, ...);
void *gg_resize(void *memory, size_t size);
void *gg_new(size_t size); /* zeroed */
char *gg_copy_text(const char *text);

#define GG_VECTOR(type)     \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }
#define GG_PUSH(vector, item)                                                            \
  do {                                                                                   \
    if ((vector).count == (vector).capacity) {                                           \
      (vector).capacity = 2 * (vector).capacity + 4;                                     \
      (vector).items =                                                                   \
          gg_resize((void *)(vector).items, (vector).capacity * sizeof *(vector).items); \
    }                                                                                    \
    (vector).items[(vector).count++] = (item);                                           \
  } while (0)

/* A set of texts, which it copies. */
typedef struct gg_set {
  void *root;
} gg_set;
void gg_set_add(gg_set *set, const char *text);
bool gg_set_has(const gg_set *set, const char *text);

/* Paths are absolute, and have no ".", ".." or doubled slash. `out` may be `folder`. */
int gg_join(gg_path out, const char *folder, const char *name);
void gg_set_path(gg_path out, const char *path);
void gg_folder_of(gg_path out, const char *path);
const char *gg_name_of(const char *path);

/* What follows `folder` in `path`, without a leading slash; NULL if it is not at or below it. */
const char *gg_below(const char *path, const char *folder);

/* The number after `label` in a file of /proc, or -1. */
long long gg_read_field(const char *path, const char *label, int base);

static inline bool gg_is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool gg_is_later(struct timespec time, struct timespec than);
struct timespec gg_now(void);

/* When a file was made or, where that is not kept, last changed. */
struct timespec gg_birth_of(const char *path);

#endif
