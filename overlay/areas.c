#include "areas.h"

#include <fnmatch.h>

#include "names.h"
#include "stage.h"

enum { MOST_NAMES_SEARCHED = 2000 };

static const gg_area *areas;
static size_t area_count;
static struct timespec started;
static gg_set made; /* by the program, where nothing is free otherwise */

void gg_areas_start(const gg_area *given, size_t count) {
  areas = given;
  area_count = count;
  started = gg_now();
}

const gg_area *gg_area_at(size_t index) { return index < area_count ? &areas[index] : NULL; }

bool gg_is_old(const char *path) { return !gg_is_later(gg_birth_of(path), started); }

static const gg_area *innermost(const char *path) {
  static const gg_area elsewhere = {GG_PROTECTED, ""};
  const gg_area *best = &elsewhere;
  for (const gg_area *area = areas; area < areas + area_count; area++) {
    if (area->kind == GG_OUTPUT ? fnmatch(area->path, path, FNM_PATHNAME | FNM_NOESCAPE)
                                : !gg_below(path, area->path))
      continue;
    if (area->kind <= GG_OUTPUT) return area;
    size_t length = strlen(area->path), longest = strlen(best->path);
    if (length > longest || (length == longest && area->kind > best->kind)) best = area;
  }
  return best;
}

gg_area_kind gg_area_of(const char *path) { return innermost(path)->kind; }

bool gg_holds_area(const char *folder, gg_area_kind kind) {
  for (const gg_area *area = areas; area < areas + area_count; area++)
    if (area->kind == kind && gg_below(area->path, folder)) return true;
  return false;
}

/* ---- A real run's folder, which happens to be among the temporary ones ---- */

typedef struct search {
  const char *folder;
  bool looks_deeper;
  int seen;
} search;

static bool are_old_weights(const char *path) {
  return gg_name_is(GG_WEIGHTS, gg_name_of(path)) && !access(path, F_OK) && gg_is_old(path);
}

static int stop_at_weights(const char *name, void *context) {
  search *s = context;
  gg_path path;
  if (++s->seen > MOST_NAMES_SEARCHED || gg_join(path, s->folder, name)) return -1;
  if (are_old_weights(path)) return 1;
  if (!s->looks_deeper || !(gg_name_is(GG_NUMBERED, name) || gg_name_is(GG_LATEST, name))) return 0;
  return gg_each_name(path, stop_at_weights, &(search){path}) > 0;
}

static bool holds_old_weights(const char *folder) {
  static gg_set with, without;
  if (gg_set_has(&with, folder)) return true;
  if (gg_set_has(&without, folder)) return false;
  int found = gg_each_name(folder, stop_at_weights, &(search){folder, true});
  if (found != -ENOENT && found != -ENOTDIR) gg_set_add(found > 0 ? &with : &without, folder);
  return found > 0;
}

static bool is_among_weights(const char *path, const char *top) {
  if (are_old_weights(path)) return true;
  gg_path folder;
  for (gg_set_path(folder, path); strcmp(folder, top) != 0; gg_folder_of(folder, folder))
    if (holds_old_weights(folder)) return true;
  return false;
}

/* ---- The answers ---- */

bool gg_is_free(const gg_found *found) {
  const char *path = found->entry.path;
  if (found->is_nameless) return found->is_granted;
  if (found->entry.is_redirected) return !found->entry.is_moved;
  if (gg_view_depends_on(path)) return false;
  if (gg_set_has(&made, path)) return true;
  const gg_area *area = innermost(path);
  return area->kind == GG_TEMPORARY ? !is_among_weights(path, area->path)
                                    : area->kind != GG_PROTECTED;
}

bool gg_are_contents_free(const gg_found *found) {
  const char *path = found->entry.path;
  bool may_be_linked_elsewhere = found->exists && S_ISREG(found->status.st_mode) &&
                                 found->status.st_nlink > 1 && !found->is_nameless &&
                                 gg_area_of(path) != GG_WRITABLE && gg_is_old(path);
  return gg_is_free(found) && !may_be_linked_elsewhere;
}

static bool leads_to_free_area(const char *folder) {
  for (gg_area_kind kind = 0; kind < GG_PROTECTED; kind++)
    if (gg_holds_area(folder, kind)) return true;
  return false;
}

void gg_free_if_harmless(const gg_found *found, mode_t mode) {
  const char *path = found->entry.path, *name = gg_name_of(path);
  if (found->entry.is_redirected) return;
  /* Python's bytecode is a cache, and is renewed by a rename. Holding that back would mean stopping
   * all of the imports' calls from then on. */
  if (found->exists && !(strstr(path, "/__pycache__/") && S_ISREG(mode))) return;
  bool is_harmless = S_ISDIR(mode) ? !strcmp(name, "__pycache__") || leads_to_free_area(path)
                                   : strstr(path, "/__pycache__/") || gg_name_is(GG_LOG, name);
  if (is_harmless && !gg_is_free(found)) gg_set_add(&made, path);
}

bool gg_was_made(const char *path) { return gg_set_has(&made, path); }
