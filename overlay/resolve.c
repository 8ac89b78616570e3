#include "resolve.h"

enum { MOST_LINKS = 40 };

typedef struct walk {
  pid_t thread;
  char rest[2 * PATH_MAX], *next;
  int links;
  gg_found *found;
} walk;

static int read_link(const char *path, gg_path out) {
  ssize_t length = readlink(path, out, PATH_MAX - 1);
  if (length < 0) return -errno;
  out[length] = '\0';
  return 0;
}

int gg_descriptor_path(pid_t thread, int descriptor, gg_path out) {
  char link[64];
  if (descriptor == AT_FDCWD)
    snprintf(link, sizeof link, "/proc/%d/cwd", thread);
  else
    snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, descriptor);
  int result = read_link(link, out);
  return result == -ENOENT ? -EBADF : result;
}

static int go_to(const char *view, gg_found *found) {
  GG_TRY(gg_view_locate(view, &found->entry));
  found->took_detour |= found->entry.is_redirected;
  return 0;
}

static int go_to_real(const char *path, gg_found *found) {
  gg_path view;
  GG_TRY(gg_view_name_of(path, view));
  return go_to(view, found);
}

static int go_up(gg_found *found) {
  gg_folder_of(found->entry.view, found->entry.view);
  return go_to(found->entry.view, found);
}

static int look(gg_found *found) {
  found->exists = !lstat(found->entry.path, &found->status);
  return found->exists || errno == ENOENT ? 0 : -errno;
}

static int follow_text(walk *w, const char *target) {
  size_t length = strlen(target), left = strlen(w->next);
  if (length + left >= sizeof w->rest) return -ENAMETOOLONG;
  memmove(w->rest + length, w->next, left + 1);
  w->next = memcpy(w->rest, target, length);
  return target[0] == '/' ? go_to("/", w->found) : go_up(w->found);
}

/* A link of /proc/PID leads to the thing itself, whatever has become of its name. */
static int follow_descriptor(walk *w, const char *target, bool is_last) {
  gg_found *found = w->found;
  const gg_entry link = found->entry;
  bool was_detour = found->took_detour;
  bool is_written = found->status.st_mode & S_IWUSR && strstr(link.path, "/fd/");
  struct stat status;
  GG_TRY(gg_checked(stat(link.path, &status)));
  if (target[0] == '/') {
    GG_TRY(go_to_real(target, found));
    bool is_same = !look(found) && found->exists && gg_is_same_file(&found->status, &status);
    if (!is_last || (is_same && !is_written)) return 0;
  }
  if (!is_last) return -ENOTDIR;
  *found = (gg_found){.entry = link,
                      .status = status,
                      .exists = true,
                      .took_detour = was_detour,
                      .is_nameless = true,
                      .is_granted = is_written || target[0] != '/' || !status.st_nlink};
  return 0;
}

static int follow(walk *w, bool is_last) {
  if (++w->links > MOST_LINKS) return -ELOOP;
  gg_path target;
  const char *in_proc = gg_below(w->found->entry.path, "/proc");
  if (in_proc && (!strcmp(in_proc, "self") || !strcmp(in_proc, "thread-self"))) {
    snprintf(target, sizeof target, "%d", w->thread);
    return follow_text(w, target);
  }
  GG_TRY(read_link(w->found->entry.path, target));
  bool is_of_process = in_proc && *in_proc >= '0' && *in_proc <= '9';
  return is_of_process ? follow_descriptor(w, target, is_last) : follow_text(w, target);
}

/* Takes the next part of the path. */
static int step(walk *w, gg_last_link last) {
  gg_found *found = w->found;
  char name[NAME_MAX + 1];
  size_t length = strcspn(w->next, "/");
  if (length > NAME_MAX) return -ENAMETOOLONG;
  *(char *)mempcpy(name, w->next, length) = '\0';
  w->next += length;
  bool is_last = !w->next[strspn(w->next, "/")], has_slash = *w->next;

  found->dots = !strcmp(name, ".") ? 1 : !strcmp(name, "..") ? 2 : 0;
  if (found->dots == 2) GG_TRY(go_up(found));
  if (!found->dots) GG_TRY(gg_view_descend(&found->entry, name));
  found->took_detour |= found->entry.is_redirected;
  GG_TRY(look(found));
  bool follows = !is_last || last == GG_FOLLOW || (last == GG_STAY && has_slash);
  if (found->exists && S_ISLNK(found->status.st_mode) && follows) {
    GG_TRY(follow(w, is_last));
    if (!found->is_nameless) GG_TRY(look(found));
  }
  found->ends_in_slash = is_last && has_slash;
  if (!found->exists) return is_last && !found->dots ? 0 : -ENOENT;
  bool must_be_folder = !is_last || (has_slash && last != GG_NAME);
  return must_be_folder && !S_ISDIR(found->status.st_mode) ? -ENOTDIR : 0;
}

int gg_resolve(pid_t thread, int folder, const char *text, gg_last_link last, gg_found *out) {
  out->took_detour = out->ends_in_slash = out->is_nameless = out->is_granted = false;
  out->dots = 0;
  if (!text[0]) return -ENOENT;
  gg_path start = "/";
  if (text[0] != '/') GG_TRY(gg_descriptor_path(thread, folder, start));
  if (start[0] != '/') return -ENOTDIR;
  GG_TRY(go_to_real(start, out));
  /* A descriptor may outlive its name in the view. */
  out->took_detour |= strcmp(out->entry.path, start) != 0;
  GG_TRY(look(out));
  if (!out->exists) return -ENOENT;
  if (!S_ISDIR(out->status.st_mode)) return -ENOTDIR;

  walk w;
  w.thread = thread, w.links = 0, w.found = out, w.next = w.rest;
  gg_set_path(w.rest, text);
  /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it stays within the string */
  while (*(w.next += strspn(w.next, "/"))) GG_TRY(step(&w, last));
  return 0;
}
