/* What a device's memory holds over time, by category and by source line, in bounded space.
 *
 * A block's category may be learnt long after it was allocated. It is live then, so it is part of
 * every sample since its birth, and those are corrected. */
#include <stdlib.h>
#include <string.h>

#include "timeline/timeline.h"

#define LEAST_CONVOLUTION_MARGIN (128 * GG_MIB)

/* `at_peak` is set by the first change after the peak, and until then `bytes` stands for it. */
typedef struct line {
  gg_node node; /* by site */
  const gg_site *site;
  int64_t bytes, at_peak;
  uint64_t changed_at;
} line;

typedef struct record {
  gg_usage kept;
  gg_sample now;
  uint64_t stretch; /* changes for each pair of samples */
  gg_tree lines;
  int64_t convolution_margin;
  int64_t saved_scores[GG_MAX_VERDICTS], attention_margins[GG_MAX_VERDICTS];
} record;

static record *records[GG_MAX_DEVICES];
static bool is_stepping;

static record *record_of(int device) {
  if (!records[device] && gg_recording & GG_RECORD_USAGE &&
      (records[device] = gg_host_calloc(1, sizeof(record))))
    records[device]->stretch = 1;
  return records[device];
}

static void count_line(record *usage, const gg_site *site, int64_t change) {
  gg_key key = {{(uintptr_t)site}};
  line *found = gg_tree_at_least(&usage->lines, key);
  if (!found || found->site != site) {
    if (change < 0 || !(found = gg_host_calloc(1, sizeof *found)))
      return; /* the line goes unlisted */
    found->site = site;
    gg_tree_insert(&usage->lines, &found->node, key);
    usage->kept.line_count++;
  }
  if (found->changed_at <= usage->kept.peak.serial) found->at_peak = found->bytes;
  found->changed_at = usage->now.serial;
  found->bytes += change;
}

static const gg_sample *fuller(const gg_sample *a, const gg_sample *b) {
  return b->allocated > a->allocated ? b : a;
}

/* Each stretch has two samples: its fullest moment, and its last. */
static void add_sample(record *usage) {
  gg_sample *samples = usage->kept.samples;
  size_t *count = &usage->kept.sample_count;
  if ((usage->now.serial - 1) / usage->stretch == GG_MAX_SAMPLES / 2) {
    *count /= 2;
    for (size_t i = 0; i < *count; i += 2) {
      samples[i] = *fuller(&samples[2 * i], &samples[2 * i + 2]);
      samples[i + 1] = samples[2 * i + 3];
    }
    usage->stretch *= 2;
  }
  gg_sample *pair = &samples[(usage->now.serial - 1) / usage->stretch * 2];
  pair[0] = pair == samples + *count ? usage->now : *fuller(&pair[0], &usage->now);
  pair[1] = usage->now;
  *count = (size_t)(pair + 2 - samples);
}

void gg_usage_count(gg_allocation *block, int sign) {
  int device = block->device;
  record *usage = record_of(device);
  if (!usage || (sign < 0 && !block->serial)) return;
  gg_sample *now = &usage->now;
  int64_t change = sign * (int64_t)block->size;
  now->serial++;
  now->time = gg_timeline_now();
  now->allocated += change;
  now->reserved = GG_MAX(gg_device_totals[device].reserved, now->allocated);
  now->bytes[block->category] += change;
  if (sign > 0) {
    block->serial = now->serial;
    block->site = now->site = gg_site_of(GG_SITE_LATEST);
  }
  count_line(usage, block->site, change);
  usage->kept.peak = *fuller(&usage->kept.peak, now);
  usage->kept.peak_reserved = GG_MAX(usage->kept.peak_reserved, now->reserved);
  add_sample(usage);
}

static void move_bytes(gg_sample *sample, const gg_allocation *block, gg_category to) {
  sample->bytes[block->category] -= (int64_t)block->size;
  sample->bytes[to] += (int64_t)block->size;
}

static void relabel(gg_allocation *block, gg_category category) {
  record *usage = records[block->device];
  if (!block->serial || block->category == (int)category) return;
  gg_sample *samples = usage->kept.samples;
  for (size_t i = usage->kept.sample_count; i && samples[i - 1].serial >= block->serial; i--)
    move_bytes(&samples[i - 1], block, category);
  if (usage->kept.peak.serial >= block->serial) move_bytes(&usage->kept.peak, block, category);
  move_bytes(&usage->now, block, category);
  block->category = (int)category;
}

void gg_usage_label(const void *address, gg_category category) {
  GG_LOCKED;
  gg_allocation *block = gg_allocation_from(GG_FROM_CACHE, address);
  if (!block || (unsigned)category >= GG_CATEGORY_COUNT) return;
  relabel(block, category);
  block->is_labelled = true;
}

void gg_usage_set_stepping(bool stepping) {
  GG_LOCKED;
  is_stepping = stepping;
  for (int device = 0; device < GG_MAX_DEVICES; device++)
    if (records[device])
      memset(records[device]->saved_scores, 0, sizeof records[device]->saved_scores);
}

/* An activation is computed from something on the device, or is a copy of an activation. */
void gg_usage_observe(const gg_work *work, gg_work_kind kind) {
  static _Thread_local bool last_computed;
  bool reads = false, reads_activation = false;
  for (size_t i = 0; i < work->access_count; i++) {
    const gg_allocation *block = gg_allocation_from(GG_FROM_CACHE, work->accesses[i].address);
    if (!block || !(work->accesses[i].mode & GG_READ)) continue;
    reads = true;
    reads_activation |= block->category == GG_CATEGORY_activations;
  }
  if (kind != GG_DELIVERS) last_computed = reads_activation || (reads && kind == GG_COMPUTES);
  for (size_t i = 0; last_computed && !is_stepping && i < work->access_count; i++) {
    gg_allocation *block = gg_allocation_from(GG_FROM_CACHE, work->accesses[i].address);
    if (block && work->accesses[i].mode & GG_WRITE && !block->is_labelled)
      relabel(block, GG_CATEGORY_activations);
  }
}

/* cuDNN's algorithms mostly want a copy or two of the tensors, in another layout or domain. */
void gg_usage_convolution(int device, size_t size) {
  record *usage = record_of(device);
  int64_t margin = (int64_t)GG_MAX(2 * size, LEAST_CONVOLUTION_MARGIN);
  if (usage) usage->convolution_margin = GG_MAX(usage->convolution_margin, margin);
}

void gg_usage_attention(int device, uint32_t cards, int64_t size, bool is_saved) {
  record *usage = record_of(device);
  for (int card = 0; usage && card + 1 < GG_MAX_VERDICTS; card++) {
    if (!(cards >> card & 1)) continue;
    int64_t *saved = &usage->saved_scores[card + 1], *margin = &usage->attention_margins[card + 1];
    *saved += is_saved ? size : 0;
    if (llabs(*saved + 2 * size) > llabs(*margin)) *margin = *saved + 2 * size;
  }
}

gg_status gg_usage_copy(int device, gg_usage **out_usage) {
  GG_ASSERT_LOCKED();
  const record *usage = records[device];
  if (!usage || !usage->now.serial) return GG_OK;
  gg_usage *copy = gg_host_calloc(1, sizeof *copy);
  gg_line_usage *lines = gg_host_calloc(usage->kept.line_count + 1, sizeof *lines);
  if (!copy || !lines) {
    gg_host_free(copy);
    gg_host_free(lines);
    return gg_fail_host("the memory's history");
  }
  *copy = usage->kept;
  copy->lines = lines;
  for (const line *l = gg_tree_first(&usage->lines); l;
       l = gg_tree_above(&usage->lines, l->node.key))
    *lines++ = (gg_line_usage){l->site, l->changed_at > copy->peak.serial ? l->at_peak : l->bytes};
  for (size_t i = 0; i < GG_MAX_VERDICTS; i++) {
    copy->verdicts[i].convolution_margin = usage->convolution_margin;
    copy->verdicts[i].attention_margin = usage->attention_margins[i];
  }
  *out_usage = copy;
  return GG_OK;
}

void gg_usage_free(gg_usage *usage) {
  if (usage) gg_host_free(usage->lines);
  gg_host_free(usage);
}
