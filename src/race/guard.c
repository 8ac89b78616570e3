/* The host reaches pinned memory through plain pointers, so its accesses are found by protecting
 * the pages of copies in flight: no access during a download, and no writes during an upload.
 * A fault is reported, the pages are opened, and the program goes on. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/os.h"
#include "memory/memory.h"
#include "race/race.h"

enum { MOST_GUARDS = 4096, WAIT_FOR_CALLER_NS = 20000000 };

typedef struct guard {
  gg_use use;
  uintptr_t begin, end; /* whole pages */
  bool lifted;          /* about to be removed */
} guard;

static GG_VECTOR(guard) guards;
static const int signals[] = {SIGSEGV, SIGBUS};
static struct sigaction displaced[GG_COUNTOF(signals)];
static uint64_t lift_count;
static _Thread_local bool copying; /* this thread's faults are a copy's, not the host's */

/* A pinned region that has had a guard, until it is freed. A fault anywhere else is the program's
 * own, perhaps inside malloc or under a lock, so the handler reads this list without either. Its
 * entries are reused, and never freed. */
typedef struct watched {
  atomic_uintptr_t begin, end; /* `end` is 0 in a spare one */
  struct watched *next;
} watched;

static _Atomic(watched *) watch_list;

static bool is_watched(uintptr_t address) {
  for (const watched *w = watch_list; w; w = w->next)
    if (address < w->end && address >= w->begin) return true;
  return false;
}

static bool watch(const guard *g) {
  if (is_watched(g->begin)) return true;
  watched *w = watch_list;
  while (w && w->end) w = w->next;
  if (!w) {
    if (!(w = gg_host_calloc(1, sizeof *w))) return false;
    w->next = watch_list;
    watch_list = w;
  }
  const gg_region *region = gg_region_find((void *)g->begin);
  w->begin = (uintptr_t)region->base;
  w->end = gg_round_up((uintptr_t)region->base + region->size, gg_os_page_size());
  return true;
}

static bool meets(const guard *g, uintptr_t begin, uintptr_t end) {
  return g->begin < end && begin < g->end;
}

/* Protects what the guards cover of [begin, end). Downloads come last, being the stricter. */
static void apply(uintptr_t begin, uintptr_t end) {
  for (int downloads = 0; downloads < 2; downloads++) {
    for (size_t i = 0; i < guards.count; i++) {
      const guard *g = &guards.items[i];
      if (g->lifted || !meets(g, begin, end) || !!(g->use.mode & GG_WRITE) != downloads) continue;
      gg_os_protect(GG_MAX(begin, g->begin), GG_MIN(end, g->end), downloads ? 0 : GG_READ);
    }
  }
}

static void remove_lifted(void) {
  for (size_t i = 0; i < guards.count; i++) {
    const guard *g = &guards.items[i];
    if (!g->lifted) continue;
    gg_os_protect(g->begin, g->end, GG_READ | GG_WRITE);
    apply(g->begin, g->end);
    lift_count++;
  }
  size_t kept = 0;
  for (size_t i = 0; i < guards.count; i++)
    if (!guards.items[i].lifted) guards.items[kept++] = guards.items[i];
  guards.count = kept;
}

void gg_guard_forget(uintptr_t begin, uintptr_t end) {
  for (size_t i = 0; i < guards.count; i++)
    guards.items[i].lifted = meets(&guards.items[i], begin, end);
  remove_lifted();
  for (watched *w = watch_list; w; w = w->next)
    if (begin <= w->begin && w->begin < end) w->end = 0;
}

void gg_guard_retire(void) {
  for (size_t i = 0; i < guards.count; i++)
    guards.items[i].lifted = guards.items[i].use.tick <= guards.items[i].use.lane->done;
  remove_lifted();
}

/* The latest download that covers the byte, or else the latest upload. */
static guard *guard_of(const gg_footprint *byte, bool *out_page_unreadable) {
  guard *found = NULL;
  *out_page_unreadable = false;
  for (size_t i = 0; i < guards.count; i++) {
    guard *g = &guards.items[i];
    if (!meets(g, byte->begin, byte->end)) continue;
    if (g->use.mode & GG_WRITE) *out_page_unreadable = true;
    bool weaker = found && found->use.mode & ~g->use.mode & GG_WRITE;
    if (!weaker && gg_footprints_meet(&g->use.bytes, byte)) found = g;
  }
  return found;
}

static bool is_guarded(uintptr_t address) {
  for (size_t i = 0; i < guards.count; i++)
    if (meets(&guards.items[i], address, address + 1)) return true;
  return false;
}

/* Returns whether the faulting instruction should be tried again. */
static bool resolve_fault(uintptr_t address) {
  static _Thread_local uint64_t lifts_seen;
  GG_LOCKED;
  const gg_site *site = gg_site_of(GG_SITE_OWN);
  if (!site && is_guarded(address)) {
    /* A pool thread has no source line. The thread that it works for is about to fault too. */
    int depth = gg_lock_suspend();
    gg_os_sleep_until(gg_os_now() + WAIT_FOR_CALLER_NS);
    gg_lock_resume(depth);
  }
  if (!is_guarded(address)) {
    /* Either the fault is not ours, or another thread has just lifted the guard. */
    bool again = lifts_seen != lift_count && gg_memory_place((void *)address) == GG_PINNED;
    lifts_seen = lift_count;
    return again;
  }

  gg_use host = {.bytes = {.begin = address, .end = address + 1, .run = 1}, .site = site};
  bool unreadable;
  guard *hit = guard_of(&host.bytes, &unreadable);
  /* Reading an upload is harmless, and on an unreadable page this may have been a read. */
  if (hit && !copying && (hit->use.mode & GG_WRITE || !unreadable)) {
    host.mode = unreadable ? GG_READ | GG_WRITE : GG_WRITE;
    gg_race_report(&hit->use, &host);
    hit->lifted = true;
    remove_lifted();
  } else {
    uintptr_t page = address - address % gg_os_page_size();
    gg_os_protect(page, page + gg_os_page_size(), GG_READ | GG_WRITE);
  }
  return true;
}

static void on_fault(int number, siginfo_t *info, void *context) {
  if (!gg_os_was_sent(info->si_code) && is_watched((uintptr_t)info->si_addr)) {
    int saved = errno;
    bool resolved = resolve_fault((uintptr_t)info->si_addr);
    errno = saved;
    if (resolved) return;
  }
  (void)context;
  /* Put the previous handler back for the fault to reach. If that one passes it on to us in turn,
   * the process ends. */
  struct sigaction *previous = &displaced[number == SIGBUS];
  sigaction(number, previous, NULL);
  *previous = (struct sigaction){.sa_handler = SIG_DFL};
  if (!gg_os_will_repeat(info->si_code)) raise(number);
}

static void lift_all(void) { gg_guard_forget(0, UINTPTR_MAX); }

/* Others, such as Python's faulthandler, install handlers at any time, so look every time. */
static void install_handler(void) {
  static bool installed;
  if (!installed) pthread_atfork(NULL, NULL, lift_all);
  installed = true;
  for (size_t i = 0; i < GG_COUNTOF(signals); i++) {
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old;
    sigaction(signals[i], &ours, &old);
    if (old.sa_sigaction != on_fault) displaced[i] = old;
  }
}

/* The pages of a pinned access. Borrowed memory shares its outer pages with other data. */
static bool pages_of(const gg_access *access, guard *out) {
  const gg_region *region = access->mode & GG_ON_HOST ? gg_region_find(access->address) : NULL;
  if (!region || !gg_footprint_of(access, &out->use.bytes)) return false;
  size_t page = gg_os_page_size();
  uintptr_t first = (uintptr_t)region->base, last = first + region->size;
  first = gg_round_up(first, page);
  last = region->keeper == GG_BORROWED ? last / page * page : gg_round_up(last, page);
  out->begin = GG_MAX(out->use.bytes.begin / page * page, first);
  out->end = GG_MIN(gg_round_up(out->use.bytes.end, page), last);
  return out->begin < out->end;
}

/* A system call fails on a protected page, and no handler hears of it. So a page that also holds
 * other bytes of the buffer is left open. */
static bool spare_neighbours(guard *g) {
  const gg_region *region = gg_region_find((void *)g->begin);
  size_t page = gg_os_page_size(), used = region->allocation.requested;
  uintptr_t first = (uintptr_t)region->base, last = first + (used ? used : region->size);
  if (g->use.bytes.begin > first) g->begin = gg_round_up(g->use.bytes.begin, page);
  if (g->use.bytes.end < last) g->end = GG_MIN(g->end, g->use.bytes.end / page * page);
  return g->begin < g->end;
}

void gg_guard_open(const gg_work *work) {
  copying = true;
  for (size_t i = 0; i < work->access_count; i++) {
    guard g;
    if (guards.count && pages_of(&work->accesses[i], &g))
      gg_os_protect(g.begin, g.end, GG_READ | GG_WRITE);
  }
}

void gg_guard_close(gg_lane *lane, uint64_t tick, const gg_work *work, const gg_site *site) {
  copying = false;
  for (size_t i = 0; i < work->access_count; i++) {
    guard added = {.use = {.tick = tick,
                           .mode = work->accesses[i].mode,
                           .name = work->name,
                           .site = site,
                           .lane = lane}};
    if (!pages_of(&work->accesses[i], &added) || !spare_neighbours(&added) || !watch(&added))
      continue;
    for (size_t k = 0; k < guards.count; k++) {
      const gg_use *old = &guards.items[k].use;
      bool replaced = old->lane == lane && old->mode == added.use.mode &&
                      !memcmp(&old->bytes, &added.use.bytes, sizeof old->bytes);
      guards.items[k].lifted = replaced || (k == 0 && guards.count == MOST_GUARDS);
    }
    remove_lifted();
    install_handler();
    if (tick > lane->done && !GG_PUSH(guards, added)) continue;
    apply(added.begin, added.end);
  }
}
