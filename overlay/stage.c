#include "stage.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#define CLONE_FILE _IOW(0x94, 9, int) /* FICLONE, whose header clashes with the C library's */

gg_path gg_stage;

int gg_each_name(const char *folder, int (*visit)(const char *name, void *context), void *context) {
  DIR *listing = opendir(folder);
  if (!listing) return -errno;
  int result = 0;
  for (const struct dirent *item; !result && (item = readdir(listing));)
    if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
      result = visit(item->d_name, context);
  closedir(listing);
  return result;
}

static int remove_child(const char *name, void *folder) {
  gg_path path;
  if (!gg_join(path, folder, name)) gg_remove_tree(path);
  return 0;
}

void gg_remove_tree(const char *path) {
  if (!unlink(path) || errno != EISDIR) return;
  chmod(path, S_IRWXU);
  gg_each_name(path, remove_child, (void *)path);
  rmdir(path);
}

static int copy_data(int from, int to, off_t size) {
  if (!ioctl(to, CLONE_FILE, from)) return 0;
  for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
    off_t end = lseek(from, at, SEEK_HOLE);
    GG_TRY(gg_checked(end < 0 ? end : lseek(to, at, SEEK_SET)));
    while (at < end) {
      ssize_t sent = sendfile(to, from, &at, (size_t)(end - at));
      if (sent <= 0) return gg_checked(sent);
    }
  }
  return errno == ENXIO ? gg_checked(ftruncate(to, size)) : -errno;
}

static int copy_file(const char *from, const char *to, off_t size) {
  int source = open(from, O_RDONLY | O_CLOEXEC);
  if (source < 0) return -errno;
  int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  int result = target < 0 ? -errno : copy_data(source, target, size);
  if (target >= 0 && close(target) && !result) result = -errno;
  if (target >= 0 && result) unlink(to);
  close(source);
  return result;
}

static int copy_child(const char *name, void *context) {
  const char *const *folders = context;
  gg_path from, to;
  GG_TRY(gg_join(from, folders[0], name));
  GG_TRY(gg_join(to, folders[1], name));
  return gg_copy_tree(from, to);
}

int gg_copy_tree(const char *from, const char *to) {
  struct stat status;
  GG_TRY(gg_checked(lstat(from, &status)));
  if (S_ISREG(status.st_mode)) {
    GG_TRY(copy_file(from, to, status.st_size));
  } else if (S_ISDIR(status.st_mode)) {
    GG_TRY(gg_checked(mkdir(to, S_IRWXU)));
    GG_TRY(gg_each_name(from, copy_child, (const char *[]){from, to}));
  } else if (S_ISLNK(status.st_mode)) {
    gg_path target = "";
    GG_TRY(gg_checked(readlink(from, target, sizeof target - 1)));
    return gg_checked(symlink(target, to));
  } else {
    GG_TRY(gg_checked(mknod(to, status.st_mode, status.st_rdev)));
  }
  /* Some file systems keep neither. */
  chmod(to, status.st_mode & ALLPERMS);
  utimensat(AT_FDCWD, to, (struct timespec[]){status.st_atim, status.st_mtim}, 0);
  return 0;
}

int gg_move_tree(const char *from, const char *to) {
  if (!rename(from, to)) return 0;
  if (errno != EXDEV) return -errno;
  if (remove(to) && errno != ENOENT) return -errno;
  int result = gg_copy_tree(from, to);
  gg_remove_tree(result ? to : from);
  return result;
}

#define PREFIX "stage-"

/* Another machine's locks may not be seen from here, so the name says whose a stage is. */
static int remove_if_abandoned(const char *name, void *pattern) {
  gg_path path;
  const char *own = gg_name_of(pattern);
  if (strlen(name) != strlen(own) || strncmp(name, own, strlen(own) - strlen("XXXXXX")) != 0)
    return 0;
  gg_folder_of(path, pattern);
  int folder = gg_join(path, path, name) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (folder < 0) return 0;
  struct stat status;
  bool is_settled = !fstat(folder, &status) && status.st_mtime + 60 < gg_now().tv_sec;
  if (is_settled && !flock(folder, LOCK_EX | LOCK_NB)) gg_remove_tree(path);
  close(folder);
  return 0;
}

int gg_stage_create(const char *folder) {
  char host[HOST_NAME_MAX + 1] = "", name[32];
  gethostname(host, sizeof host - 1);
  unsigned hash = 0;
  for (const char *c = host; *c; c++) hash = hash * 31 + (unsigned char)*c;
  snprintf(name, sizeof name, PREFIX "%08x-XXXXXX", hash);
  GG_TRY(gg_join(gg_stage, folder, name));
  gg_each_name(folder, remove_if_abandoned, gg_stage);
  if (!mkdtemp(gg_stage)) return -errno;
  int held = open(gg_stage, O_RDONLY | O_DIRECTORY);
  if (held < 0) return -errno;
  flock(held, LOCK_SH);
  return held;
}
