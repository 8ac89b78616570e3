/* Work that goes on after its launch, such as a collective that waits for other processes.
 *
 * Whatever touches its memory waits for it first, ordered or not, so values are still those of
 * running everything in the order of issue. The host waits for it when it synchronises. */
#include "base/os.h"
#include "device/device.h"
#include "race/race.h"

typedef struct piece {
  uint64_t ticket, tick;
  const gg_lane *lane;
  gg_footprint bytes;
  unsigned mode;
} piece;

typedef struct orphan {
  void *base;
  size_t size;
} orphan;

static GG_VECTOR(piece) pieces;
static GG_VECTOR(orphan) orphans; /* freed memory that deferred work may still be using */
static gg_status (*wait_hook)(uint64_t ticket);

void gg_set_deferred_hook(gg_status (*wait)(uint64_t ticket)) {
  GG_LOCKED;
  wait_hook = wait;
}

gg_status gg_deferred_add(const gg_lane *lane, const gg_work *work, uint64_t ticket) {
  GG_ASSERT_LOCKED();
  if (!wait_hook) return gg_fail(GG_ERR_STATE, "nothing can wait for deferred work");
  if (!GG_RESERVE(pieces, pieces.count + work->access_count + 1))
    return gg_fail_host("deferred work");
  piece added = {ticket, lane->tick, lane};
  pieces.items[pieces.count++] = added; /* for work without memory, as a barrier is */
  for (size_t i = 0; i < work->access_count; i++) {
    added.mode = work->accesses[i].mode;
    if (gg_footprint_of(&work->accesses[i], &added.bytes)) pieces.items[pieces.count++] = added;
  }
  return GG_OK;
}

void gg_deferred_end(uint64_t ticket) {
  GG_LOCKED;
  size_t kept = 0;
  for (size_t i = 0; i < pieces.count; i++)
    if (pieces.items[i].ticket != ticket) pieces.items[kept++] = pieces.items[i];
  pieces.count = kept;
  for (; !kept && orphans.count; orphans.count--)
    gg_os_unmap(orphans.items[orphans.count - 1].base, orphans.items[orphans.count - 1].size);
}

typedef bool test(const piece *candidate, const void *about);

static const piece *find(test *holds, const void *about) {
  for (size_t i = 0; i < pieces.count; i++)
    if (holds(&pieces.items[i], about)) return &pieces.items[i];
  return NULL;
}

/* The list may change while the lock is let go, so each search starts afresh. */
static gg_status wait_while(test *holds, const void *about) {
  for (const piece *found; (found = find(holds, about));) {
    uint64_t ticket = found->ticket;
    if (gg_is_forked()) return gg_device_check(0);
    int depth = gg_lock_suspend();
    gg_status status = wait_hook(ticket);
    gg_lock_resume(depth);
    GG_TRY(status);
    gg_deferred_end(ticket);
  }
  return GG_OK;
}

static bool conflicts(const piece *candidate, const void *about) {
  const gg_work *work = about;
  gg_footprint bytes;
  for (size_t i = 0; candidate->mode && i < work->access_count; i++)
    if ((candidate->mode | work->accesses[i].mode) & GG_WRITE &&
        gg_footprint_of(&work->accesses[i], &bytes) &&
        gg_footprints_meet(&candidate->bytes, &bytes))
      return true;
  return false;
}

static bool is_before(const piece *candidate, const void *clock) {
  return candidate->tick <= gg_clock_at(clock, candidate->lane);
}

static bool is_on(const piece *candidate, const void *device) {
  return candidate->lane->device == *(const int *)device;
}

gg_status gg_deferred_make_way(const gg_work *work) {
  return pieces.count ? wait_while(conflicts, work) : GG_OK;
}

gg_status gg_deferred_wait(const gg_clock *clock) { return wait_while(is_before, clock); }

gg_status gg_deferred_drain(int device) { return wait_while(is_on, &device); }

bool gg_deferred_precedes(const gg_clock *clock) { return find(is_before, clock); }

bool gg_deferred_uses(const void *base, size_t size) {
  gg_access whole = {.address = base, .item_size = size, .mode = GG_WRITE};
  return find(conflicts, &(gg_work){.accesses = &whole, .access_count = 1});
}

/* Without memory for the record, the range is never unmapped. */
void gg_deferred_unmap(void *base, size_t size) {
  if (gg_deferred_uses(base, size))
    (void)GG_PUSH(orphans, ((orphan){base, size}));
  else
    gg_os_unmap(base, size);
}
