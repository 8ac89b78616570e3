/* The latest launches, waits and races. */
#include <string.h>

#include "base/os.h"
#include "stream/stream.h"
#include "timeline/timeline.h"

unsigned gg_recording;
static uint64_t started;
static gg_timeline_event *ring;
static uint64_t event_count;
static char *races[GG_MOST_RACES];

uint64_t gg_timeline_now(void) { return gg_os_now() - started + 1; }

gg_status gg_timeline_start(unsigned what) {
  GG_LOCKED;
  if (what & GG_RECORD_EVENTS && !ring && !(ring = gg_host_calloc(GG_MOST_EVENTS, sizeof *ring)))
    return gg_fail_host("the timeline");
  GG_TRY(gg_ranges_start());
  if (what & GG_RECORD_NO_LIMIT) gg_device_lift_limit();
  if (!started) started = gg_os_now();
  gg_recording |= what;
  return GG_OK;
}

static gg_timeline_event *add(const gg_stream *stream, const gg_site *site) {
  gg_cache *cache;
  if (!(gg_recording & GG_RECORD_EVENTS) || gg_cache_of(stream->device, &cache) != GG_OK)
    return NULL;
  uint64_t now = gg_timeline_now();
  gg_timeline_event *event = &ring[event_count++ % GG_MOST_EVENTS];
  *event = (gg_timeline_event){.site = site ? site : gg_site_of(GG_SITE_LATEST),
                               .begin = now,
                               .end = now,
                               .device = stream->device,
                               .stream = gg_stream_handle(stream),
                               .allocated = cache->stats.allocated_bytes[GG_ALL_POOLS].current,
                               .reserved = cache->stats.reserved_bytes[GG_ALL_POOLS].current};
  return event;
}

uint64_t gg_timeline_begin(const gg_stream *stream, const char *name, const gg_site *site,
                           bool skipped) {
  gg_timeline_event *event = add(stream, site);
  if (!event) return 0;
  event->name = name;
  event->skipped = skipped;
  return event_count;
}

void gg_timeline_finish(uint64_t number) {
  if (event_count - number < GG_MOST_EVENTS)
    ring[(number - 1) % GG_MOST_EVENTS].end = gg_timeline_now();
}

void gg_timeline_wait(const gg_stream *awaited, const gg_stream *waiting) {
  gg_timeline_event *event = awaited == waiting ? NULL : add(awaited, NULL);
  if (!event) return;
  event->waiting_device = waiting ? waiting->device : -1;
  event->waiting_stream = waiting ? gg_stream_handle(waiting) : 0;
}

void gg_timeline_race(const char *text) {
  size_t at = 0, size = strlen(text) + 1;
  while (at < GG_MOST_RACES && races[at]) at++;
  if (gg_recording && at < GG_MOST_RACES && (races[at] = gg_host_calloc(1, size)))
    memcpy(races[at], text, size);
}

gg_status gg_timeline_take(gg_timeline *out_timeline) {
  GG_LOCKED;
  size_t kept = GG_MIN(event_count, GG_MOST_EVENTS);
  *out_timeline = (gg_timeline){.events = gg_host_calloc(kept + 1, sizeof *ring),
                                .event_count = kept,
                                .events_dropped = event_count - kept,
                                .now = gg_timeline_now()};
  gg_status status =
      out_timeline->events ? gg_ranges_take(out_timeline) : gg_fail_host("the timeline");
  if (status != GG_OK) {
    gg_timeline_free(out_timeline);
    return status;
  }
  for (size_t i = 0; i < kept; i++)
    out_timeline->events[i] = ring[(event_count - kept + i) % GG_MOST_EVENTS];
  for (size_t i = 0; i < GG_MOST_RACES; i++) out_timeline->races[i] = races[i];
  return GG_OK;
}

void gg_timeline_free(gg_timeline *timeline) {
  gg_host_free(timeline->events);
  gg_host_free(timeline->ranges);
  *timeline = (gg_timeline){0};
}
