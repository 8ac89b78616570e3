#include "base/os.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef GG_LINUX
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <mach/mach.h>
#include <sys/mount.h>
#endif

#define HUGE_PAGE (2 * GG_MIB)
#define BILLION 1000000000u

#ifdef MAP_NORESERVE
#define UNTOUCHED (MAP_PRIVATE | MAP_ANON | MAP_NORESERVE)
#else
#define UNTOUCHED (MAP_PRIVATE | MAP_ANON)
#endif

static bool huge_pages = true;

void gg_os_avoid_huge_pages(void) { huge_pages = false; }

size_t gg_os_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

size_t gg_os_core_count(void) {
#ifdef GG_LINUX
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (size_t)CPU_COUNT(&allowed);
#endif
  return (size_t)GG_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

void *gg_os_map(size_t size, bool inherited_by_children) {
  if (size > SIZE_MAX / 2) return NULL;
  size = gg_round_up(size, gg_os_page_size());
  size_t slack = huge_pages && size >= HUGE_PAGE ? HUGE_PAGE : 0;
  char *mapped = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, UNTOUCHED, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  size_t head = slack ? -(uintptr_t)mapped % HUGE_PAGE : 0;
  char *base = mapped + head;
  if (head) munmap(mapped, head);
  if (slack) munmap(base + size, slack - head);
#ifdef GG_LINUX
  if (size >= HUGE_PAGE) madvise(base, size, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  if (!inherited_by_children) {
    madvise(base, size, MADV_DONTFORK);
    madvise(base, size, MADV_DONTDUMP);
  }
#else
  (void)inherited_by_children;
#endif
  return base;
}

bool gg_os_reserve_at(void *base, size_t size) {
  void *got = mmap(base, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (got != base && got != MAP_FAILED) munmap(got, size);
  return got == base;
}

void gg_os_unmap(void *base, size_t size) { munmap(base, gg_round_up(size, gg_os_page_size())); }

void gg_os_discard(void *base, size_t size) {
#ifdef GG_LINUX
  madvise(base, size, MADV_DONTNEED);
#else
  if (mmap(base, size, PROT_READ | PROT_WRITE, UNTOUCHED | MAP_FIXED, -1, 0) == MAP_FAILED)
    gg_warn("the host would not take back %s of device memory", gg_format_size(size).text);
#endif
}

void gg_os_protect(uintptr_t begin, uintptr_t end, unsigned allowed) {
  int protection = (allowed & GG_READ ? PROT_READ : 0) | (allowed & GG_WRITE ? PROT_WRITE : 0);
  if (begin < end) mprotect((void *)begin, end - begin, protection);
}

#ifdef GG_LINUX

/* The number after `label` at the start of a line, or `otherwise`. */
static uint64_t read_figure(const char *folder, const char *name, const char *label,
                            uint64_t otherwise) {
  char text[1024];
  snprintf(text, sizeof text, "%s/%s", folder, name);
  FILE *file = fopen(text, "r");
  if (!file) return otherwise;
  size_t length = strlen(label);
  while (fgets(text, sizeof text, file)) {
    if (strncmp(text, label, length) != 0) continue;
    char *end;
    uint64_t figure = strtoull(text + length, &end, 10);
    if (end != text + length) otherwise = figure;
    break;
  }
  fclose(file);
  return otherwise;
}

static uint64_t group_headroom(const char *folder, bool version_1) {
  uint64_t limit =
      read_figure(folder, version_1 ? "memory.limit_in_bytes" : "memory.max", "", UINT64_MAX);
  if (limit == UINT64_MAX) return limit;
  uint64_t used = read_figure(folder, "memory.stat", version_1 ? "total_rss " : "anon ", 0) +
                  read_figure(folder, "memory.stat", version_1 ? "total_shmem " : "shmem ", 0);
  return limit - GG_MIN(limit, used);
}

/* The least headroom of this process's control groups and their ancestors. */
static uint64_t groups_headroom(void) {
  uint64_t least = UINT64_MAX;
  FILE *groups = fopen("/proc/self/cgroup", "r");
  if (!groups) return least;
  char line[512], folder[600];
  while (fgets(line, sizeof line, groups)) {
    char *path = strchr(line, '/');
    bool version_1 = strstr(line, ":memory:") != NULL;
    if (!path || (!version_1 && strncmp(line, "0::", 3) != 0)) continue;
    for (char *cut = strchr(path, '\n'); cut; cut = strrchr(path, '/')) {
      *cut = '\0';
      snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", version_1 ? "/memory" : "", path);
      uint64_t headroom = group_headroom(folder, version_1);
      least = GG_MIN(least, headroom);
    }
  }
  fclose(groups);
  return least;
}

uint64_t gg_os_available_memory(void) {
  uint64_t kib = read_figure("/proc", "meminfo", "MemAvailable:", UINT64_MAX);
  if (kib == UINT64_MAX) return kib;
  uint64_t machine = (kib + read_figure("/proc", "meminfo", "SwapFree:", 0)) * GG_KIB;
  uint64_t groups = groups_headroom();
  return GG_MIN(machine, groups);
}

#elif defined(__APPLE__)

/* A Mac makes swap files as it needs them, so it is out of memory only when their disk is full. */
uint64_t gg_os_available_memory(void) {
  vm_statistics64_data_t pages;
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  struct statfs disk;
  mach_port_t host = mach_host_self();
  kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
  mach_port_deallocate(mach_task_self(), host);
  if (result != KERN_SUCCESS || statfs("/System/Volumes/VM", &disk) != 0) return UINT64_MAX;
  return ((uint64_t)pages.free_count + pages.inactive_count) * vm_kernel_page_size +
         disk.f_bavail * disk.f_bsize;
}

#else

uint64_t gg_os_available_memory(void) { return UINT64_MAX; }

#endif

#ifdef __APPLE__
#define HAS_PAGE (MINCORE_INCORE | MINCORE_PAGED_OUT)
#else
#define HAS_PAGE 1
#endif

uint64_t gg_os_untouched_bytes(uintptr_t begin, uintptr_t end) {
  size_t page = gg_os_page_size();
  unsigned char resident[4096];
  uint64_t untouched = 0;
  for (begin -= begin % page; begin < end; begin += sizeof resident * page) {
    size_t pages = GG_MIN(sizeof resident, (end - begin + page - 1) / page);
    if (mincore((void *)begin, pages * page, (void *)resident) != 0) break;
    for (size_t i = 0; i < pages; i++) untouched += resident[i] & HAS_PAGE ? 0 : page;
  }
  return untouched;
}

#ifdef GG_LINUX

static int create_shared(uint64_t *out_identity) {
  struct stat status;
  int file = memfd_create("ghostgpu", MFD_CLOEXEC);
  *out_identity = file >= 0 && fstat(file, &status) == 0 ? (uint64_t)status.st_ino : 0;
  return file;
}

static int open_shared(long pid, int file, uint64_t identity) {
  char path[48];
  struct stat status;
  snprintf(path, sizeof path, "/proc/%ld/fd/%d", pid, file);
  int opened = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (opened < 0 || (fstat(opened, &status) == 0 && status.st_ino == identity)) return opened;
  close(opened);
  return -1;
}

void gg_os_shared_close(int file) { close(file); }

#else

/* A Mac gives every such file the inode number 0, so the identity is a part of the name. */
typedef struct shared_name {
  char text[32]; /* the most that a Mac takes */
} shared_name;

static _Atomic uint64_t identities[1 << 16]; /* of our open files, by descriptor */
static atomic_bool has_shared;

static shared_name name_of(long pid, uint64_t identity) {
  shared_name name;
  snprintf(name.text, sizeof name.text, "/gg-%x-%llx", (unsigned)pid, (unsigned long long)identity);
  return name;
}

static int create_shared(uint64_t *out_identity) {
  static _Atomic uint64_t next;
  /* From the time on, since an earlier process may have had our pid. */
  atomic_compare_exchange_strong(&next, &(uint64_t){0}, gg_os_wall_microseconds());
  *out_identity = next++;
  shared_name name = name_of(getpid(), *out_identity);
  int file = shm_open(name.text, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (file < 0) return -1;
  if ((size_t)file >= GG_COUNTOF(identities)) {
    shm_unlink(name.text);
    close(file);
    return -1;
  }
  identities[file] = *out_identity;
  has_shared = true;
  return file;
}

static int open_shared(long pid, int file, uint64_t identity) {
  (void)file;
  return shm_open(name_of(pid, identity).text, O_RDWR, 0);
}

static void remove_name(size_t file) {
  uint64_t identity = identities[file];
  if (!identity) return;
  identities[file] = 0;
  shm_unlink(name_of(getpid(), identity).text);
}

void gg_os_shared_close(int file) {
  remove_name((size_t)file);
  close(file);
}

/* A name would keep its memory until the machine restarts. */
__attribute__((destructor)) static void remove_names(void) {
  for (size_t file = 0; has_shared && file < GG_COUNTOF(identities); file++) remove_name(file);
}

#endif

int gg_os_shared_create(size_t size, uint64_t *out_identity) {
  int file = create_shared(out_identity);
  if (file < 0 || (*out_identity && ftruncate(file, (off_t)size) == 0)) return file;
  gg_os_shared_close(file);
  return -1;
}

int gg_os_shared_open(long pid, int file, uint64_t identity) {
  struct stat status;
  int opened = open_shared(pid, file, identity);
  if (opened < 0 || (fstat(opened, &status) == 0 && status.st_uid == geteuid())) return opened;
  close(opened);
  return -1;
}

void *gg_os_shared_map(int file, size_t offset, size_t size, void *over) {
  int access = PROT_READ | PROT_WRITE;
  void *mapped = mmap(NULL, size, access, MAP_SHARED, file, (off_t)offset);
  if (mapped != MAP_FAILED && over) {
    bool is_blank = !*(char *)over && !memcmp(over, (char *)over + 1, size - 1);
    if (!is_blank) memcpy(mapped, over, size);
    munmap(mapped, size);
    mapped = mmap(over, size, access, MAP_SHARED | MAP_FIXED, file, (off_t)offset);
  }
  if (mapped == MAP_FAILED) return NULL;
#ifdef GG_LINUX
  madvise(mapped, size, MADV_DONTFORK);
#endif
  return mapped;
}

void gg_os_note(const char *note) {
#ifdef GG_LINUX
  removexattr("/", note);
#else
  (void)note;
#endif
}

bool gg_os_was_sent(int code) { return code <= 0 || code == SI_USER || code == SI_QUEUE; }

bool gg_os_will_repeat(int code) {
#ifdef GG_LINUX
  return !gg_os_was_sent(code);
#else
  (void)code;
  return false;
#endif
}

static uint64_t read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (uint64_t)time.tv_sec * BILLION + (uint64_t)time.tv_nsec;
}

uint64_t gg_os_now(void) { return read_clock(CLOCK_MONOTONIC); }

uint64_t gg_os_wall_microseconds(void) { return read_clock(CLOCK_REALTIME) / 1000; }

void gg_os_sleep_until(uint64_t deadline) {
  for (uint64_t now; (now = gg_os_now()) < deadline;) {
    uint64_t left = deadline - now;
    nanosleep(&(struct timespec){(time_t)(left / BILLION), (long)(left % BILLION)}, NULL);
  }
}
