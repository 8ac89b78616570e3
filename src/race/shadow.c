/* The uses that each lane has in flight.
 *
 * A program with one stream only appends to a log, which each synchronisation clears. The log is
 * indexed when another lane has to look, or when it is full. The index is ordered by size class and
 * then address, so that the uses which can meet a range are one short stretch of each class. */
#include <string.h>

#include "race/race.h"

enum { LOG_SIZE = 2048, ALL_LOGS_SIZE = 4 * LOG_SIZE, MOST_INDEXED = 1 << 16 };

typedef struct entry {
  gg_node node;
  gg_use use;
} entry;

/* Uses of the same bytes in the same way get the same key, and the later replaces the earlier. */
static gg_key key_of(const gg_use *use) {
  const gg_footprint *bytes = &use->bytes;
  uint64_t shape = bytes->run;
  for (int i = 0; i < GG_FOOTPRINT_RANK; i++)
    shape = ((shape * 0x9E3779B97F4A7C15u + bytes->axes[i].count) * 0xD6E8FEB86659FD93u) +
            bytes->axes[i].stride;
  return (gg_key){{(uint64_t)gg_log2(bytes->end - bytes->begin), bytes->begin, shape, use->mode}};
}

static void drop(gg_shadow *shadow, entry *unwanted) {
  gg_tree_remove(&shadow->index, &unwanted->node);
  gg_host_free(unwanted);
  shadow->indexed--;
}

void gg_shadow_clear(gg_shadow *shadow) {
  while (shadow->index.root) drop(shadow, (entry *)shadow->index.root);
  shadow->log.count = shadow->size_classes = shadow->read.end = shadow->written.end = 0;
}

static void widen(gg_extent *extent, const gg_footprint *bytes) {
  extent->begin = extent->end ? GG_MIN(extent->begin, bytes->begin) : bytes->begin;
  extent->end = GG_MAX(extent->end, bytes->end);
}

static bool reaches(const gg_extent *extent, uintptr_t begin, uintptr_t end) {
  return begin < extent->end && extent->begin < end;
}

static bool may_conflict(const gg_shadow *shadow, uintptr_t begin, uintptr_t end, bool writes) {
  return reaches(&shadow->written, begin, end) || (writes && reaches(&shadow->read, begin, end));
}

/* Drops the entries up to `tick`, and returns the mean tick of the rest. */
static uint64_t drop_up_to(gg_shadow *shadow, uint64_t tick) {
  double sum = 0;
  for (entry *e = gg_tree_first(&shadow->index), *next; e; e = next) {
    next = gg_tree_above(&shadow->index, e->node.key);
    if (e->use.tick <= tick)
      drop(shadow, e);
    else
      sum += (double)e->use.tick;
  }
  return shadow->indexed ? (uint64_t)(sum / (double)shadow->indexed) + 1 : tick;
}

/* Past MOST_INDEXED, uses are forgotten, the oldest first. On failure the log is kept. */
static gg_status index_log(gg_lane *lane) {
  gg_shadow *shadow = &lane->shadow;
  for (size_t i = 0; i < shadow->log.count; i++) {
    const gg_use *use = &shadow->log.items[i];
    if (use->tick <= lane->done) continue;
    gg_key key = key_of(use);
    entry *found = gg_tree_at_least(&shadow->index, key);
    if (!found || memcmp(&found->node.key, &key, sizeof key) != 0) {
      if (!(found = gg_host_calloc(1, sizeof *found))) return gg_fail_host("race detection");
      gg_tree_insert(&shadow->index, &found->node, key);
      shadow->size_classes |= (uint64_t)1 << key.part[0];
      shadow->indexed++;
    }
    found->use = *use;
  }
  shadow->log.count = 0;
  if (shadow->indexed <= MOST_INDEXED) return GG_OK;
  uint64_t tick = lane->done;
  while (shadow->indexed > MOST_INDEXED / 2) tick = drop_up_to(shadow, tick);
  return GG_OK;
}

/* The next entry after `from` (or the first) whose span meets [begin, end). */
static entry *next_near(const gg_shadow *shadow, uintptr_t begin, uintptr_t end,
                        const gg_key *from) {
  uint64_t first = from ? from->part[0] : 0;
  for (uint64_t left = shadow->size_classes >> first << first; left; left &= left - 1) {
    uint64_t size_class = (uint64_t)__builtin_ctzll(left), longest = (uint64_t)2 << size_class;
    gg_key start = {{size_class, begin - GG_MIN(begin, longest)}};
    entry *e = gg_tree_above(&shadow->index, from && size_class == first ? *from : start);
    for (; e && e->node.key.part[0] == size_class && e->use.bytes.begin < end;
         e = gg_tree_above(&shadow->index, e->node.key))
      if (e->use.bytes.end > begin) return e;
  }
  return NULL;
}

/* Whether `whole` takes in every item that `indexed` could have chosen. */
static bool covers(const gg_use *whole, const gg_use *indexed) {
  const gg_footprint *a = &whole->bytes, *b = &indexed->bytes;
  if (whole->mode & GG_INDEXED) return false;
  if (a->end - a->begin == a->run) return a->begin <= b->begin && b->end <= a->end;
  return memcmp(a, b, sizeof *a) == 0;
}

static bool conflict(const gg_use *a, const gg_use *b) {
  if (!((a->mode | b->mode) & GG_WRITE)) return false;
  if (a->mode & GG_INDEXED) return covers(b, a);
  if (b->mode & GG_INDEXED) return covers(a, b);
  return gg_footprints_meet(&a->bytes, &b->bytes);
}

/* Reports the latest use on `other` that `use` is not ordered after and conflicts with. */
static gg_status check_against(gg_lane *other, const gg_use *use) {
  uint64_t seen = gg_clock_at(&use->lane->clock, other), ordered = GG_MAX(seen, other->done);
  if (other->capture != use->lane->capture || other->tick <= ordered) return GG_OK;
  GG_TRY(index_log(other));
  const gg_use *latest = NULL;
  const gg_shadow *shadow = &other->shadow;
  for (const entry *e = next_near(shadow, use->bytes.begin, use->bytes.end, NULL); e;
       e = next_near(shadow, use->bytes.begin, use->bytes.end, &e->node.key))
    if (e->use.tick > (latest ? latest->tick : ordered) && conflict(&e->use, use)) latest = &e->use;
  if (latest) gg_race_report(latest, use);
  return GG_OK;
}

gg_status gg_race_track(gg_lane *lane, const gg_work *work, gg_launch_options options) {
  gg_shadow *shadow = &lane->shadow;
  size_t busy_count;
  gg_lane *const *busy = gg_busy_lanes(&busy_count);
  if (shadow->log.count >= LOG_SIZE || shadow->log.count * busy_count >= ALL_LOGS_SIZE)
    GG_TRY(index_log(lane));
  if (!GG_RESERVE(shadow->log, shadow->log.count + work->access_count))
    return gg_fail_host("race detection");
  for (size_t i = 0; i < work->access_count; i++) {
    gg_use *use = &shadow->log.items[shadow->log.count];
    if (!gg_footprint_of(&work->accesses[i], &use->bytes)) continue;
    use->tick = lane->tick;
    use->mode = work->accesses[i].mode;
    use->name = work->name;
    use->kind = options.kind;
    use->site = options.site;
    use->lane = lane;
    shadow->log.count++;
    const uintptr_t begin = use->bytes.begin, end = use->bytes.end;
    const bool writes = use->mode & GG_WRITE;
    widen(writes ? &shadow->written : &shadow->read, &use->bytes);
    for (size_t k = 0; k < busy_count; k++)
      if (busy[k] != lane && may_conflict(&busy[k]->shadow, begin, end, writes))
        GG_TRY(check_against(busy[k], use));
  }
  return GG_OK;
}

static void forget_up_to(gg_lane *lane, uint64_t tick, uintptr_t begin, uintptr_t end) {
  gg_shadow *shadow = &lane->shadow;
  if (tick <= lane->done || !may_conflict(shadow, begin, end, true)) return;
  if (index_log(lane) != GG_OK) shadow->log.count = 0; /* to forget more invents no race */
  gg_key key;
  for (entry *e = next_near(shadow, begin, end, NULL); e; e = next_near(shadow, begin, end, &key)) {
    key = e->node.key;
    if (e->use.tick <= tick) drop(shadow, e);
  }
}

void gg_race_forget(const void *address, size_t size, const gg_clock *clock) {
  GG_ASSERT_LOCKED();
  uintptr_t begin = (uintptr_t)address, end = begin + size;
  if (clock) {
    for (size_t i = 0; i < clock->count; i++)
      forget_up_to(clock->items[i].lane, clock->items[i].tick, begin, end);
    return;
  }
  size_t busy_count;
  gg_lane *const *busy = gg_busy_lanes(&busy_count);
  for (size_t i = 0; i < busy_count; i++) forget_up_to(busy[i], UINT64_MAX, begin, end);
  gg_guard_forget(begin, end);
}
