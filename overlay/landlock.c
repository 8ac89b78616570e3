#include "landlock.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "areas.h"
#include "stage.h"

/* From the kernel's interface, which older headers lack. */
enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF };
enum { ASK_VERSION = 1, PATH_BENEATH = 1, FIRST_WITH_TRUNCATE = 3 };
enum {
  ON_FILES = 1 << 1 | 1 << 14 /* write, truncate */,
  ON_NAMES = 0x3ff0 /* remove, make, move */
};

static void allow(int ruleset, const char *path, uint64_t rights) {
  struct __attribute__((packed)) {
    uint64_t rights;
    int32_t place;
  } rule = {rights, open(path, O_PATH | O_CLOEXEC)};
  struct stat status;
  if (rule.place < 0) return;
  if (!fstat(rule.place, &status) && !S_ISDIR(status.st_mode)) rule.rights &= ON_FILES;
  syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0);
  close(rule.place);
}

/* Only what exists can be allowed. */
static void make_folders(const char *path) {
  gg_path parent;
  gg_folder_of(parent, path);
  if (access(parent, F_OK) && errno == ENOENT) make_folders(parent);
  mkdir(path, ACCESSPERMS);
}

static void allow_area(int ruleset, const gg_area *area) {
  if (area->kind == GG_PROTECTED) return;
  /* Nothing inside an allowed folder can be refused again. */
  if (area->kind >= GG_TEMPORARY && gg_holds_area(area->path, GG_PROTECTED)) return;
  bool has_suffix = strchr(gg_name_of(area->path), '.') && *gg_name_of(area->path) != '.';
  if (area->kind == GG_OUTPUT ? !strpbrk(area->path, "*?[")
                              : area->kind == GG_WRITABLE && has_suffix)
    mknod(area->path, S_IFREG | DEFFILEMODE, 0);
  else if (area->kind == GG_WRITABLE ||
           (area->kind == GG_TEMPORARY && strstr(area->path, "/.cache")))
    make_folders(area->path);
  allow(ruleset, area->path, ON_FILES | ON_NAMES);
}

static int allow_inherited(const char *name, void *ruleset) {
  gg_path link;
  int flags = fcntl((int)strtol(name, NULL, 10), F_GETFL);
  if (flags >= 0 && flags & O_ACCMODE && !gg_join(link, "/proc/self/fd", name))
    allow(*(int *)ruleset, link, ON_FILES);
  return 0;
}

int gg_refuse_writes(void) {
  if (syscall(CREATE_RULESET, NULL, 0, ASK_VERSION) < FIRST_WITH_TRUNCATE) return -ENOSYS;
  uint64_t handled = ON_FILES | ON_NAMES;
  int ruleset = (int)syscall(CREATE_RULESET, &handled, sizeof handled, 0);
  if (ruleset < 0) return -errno;
  allow(ruleset, "/dev", ON_FILES);
  allow(ruleset, gg_stage, handled);
  gg_each_name("/proc/self/fd", allow_inherited, &ruleset);
  for (size_t i = 0; gg_area_at(i); i++) allow_area(ruleset, gg_area_at(i));
  int result = gg_checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (!result) result = gg_checked(syscall(RESTRICT_SELF, ruleset, 0));
  close(ruleset);
  /* The usual one is refused if the program lies in it. */
  return result ? result : gg_checked(setenv("TMPDIR", gg_stage, 1));
}
