#include "report.h"

#include "stage.h"

enum { MOST_SHOWN = 4 };

static const char *const labels[GG_OUTCOMES] = {"not changed", "not removed", "not created",
                                                "not saved", "saved"};
static GG_VECTOR(char *) lists[GG_OUTCOMES];

void gg_report(gg_outcome outcome, const char *path, bool is_folder) {
  if (strstr(path, "/__pycache__")) return;
  size_t size = strlen(path) + 2;
  char *line = gg_new(size);
  snprintf(line, size, "%s%s", path, is_folder ? "/" : "");
  GG_PUSH(lists[outcome], line);
}

void gg_report_failure(const char *path, int error) {
  static int count;
  if (count++ < MOST_SHOWN) gg_say("dry run: cannot write %s: %s", path, strerror(error));
}

static void print_list(gg_outcome outcome, const char *here) {
  size_t count = lists[outcome].count;
  for (size_t i = 0; i < GG_MIN(count, (size_t)MOST_SHOWN); i++) {
    const char *path = lists[outcome].items[i], *below = gg_below(path, here);
    char more[40] = "";
    if (i == MOST_SHOWN - 1 && count > MOST_SHOWN)
      snprintf(more, sizeof more, ", and %zu more", count - MOST_SHOWN);
    gg_say("  %-13s %s%s", labels[outcome], below && *below && here[1] ? below : path, more);
  }
}

static void write_whole_list(void) {
  gg_path path;
  gg_folder_of(path, gg_stage);
  FILE *file = gg_join(path, path, "held-back.txt") ? NULL : fopen(path, "w");
  if (!file) return;
  for (gg_outcome i = 0; i < GG_OUTCOMES; i++)
    for (size_t k = 0; k < lists[i].count; k++)
      fprintf(file, "%-13s %s\n", labels[i], lists[i].items[k]);
  if (!fclose(file)) gg_say("  all are listed in %s", path);
}

void gg_report_print(const char *here) {
  size_t held = 0;
  bool is_cut = false;
  for (gg_outcome i = 0; i < GG_OUTCOMES; i++) {
    held += i == GG_WRITTEN_UNREAL ? 0 : lists[i].count;
    is_cut |= lists[i].count > MOST_SHOWN;
  }
  if (held) gg_say("the dry run held these back. --writable PATH lets a program write there");
  for (gg_outcome i = 0; i < GG_WRITTEN_UNREAL; i++) print_list(i, here);
  if (lists[GG_WRITTEN_UNREAL].count) gg_say("--writable let through weights that are not real");
  print_list(GG_WRITTEN_UNREAL, here);
  if (is_cut) write_whole_list();
}
