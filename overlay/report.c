#include "report.h"

enum { MOST_SHOWN = 4 };

static struct {
  size_t count;
  char *shown[MOST_SHOWN];
} lists[GG_OUTCOMES];

void gg_report(gg_outcome outcome, const char *path, bool is_folder) {
  if (strstr(path, "/__pycache__")) return;
  size_t index = lists[outcome].count++, size = strlen(path) + 2;
  if (index >= MOST_SHOWN) return;
  lists[outcome].shown[index] = gg_new(size);
  snprintf(lists[outcome].shown[index], size, "%s%s", path, is_folder ? "/" : "");
}

void gg_report_failure(const char *path, int error) {
  static int count;
  if (count++ < MOST_SHOWN) gg_say("dry run: cannot write %s: %s", path, strerror(error));
}

static void print_list(gg_outcome outcome, const char *label, const char *here) {
  size_t count = lists[outcome].count;
  for (size_t i = 0; i < GG_MIN(count, (size_t)MOST_SHOWN); i++) {
    const char *path = lists[outcome].shown[i], *below = gg_below(path, here);
    char more[40] = "";
    if (i == MOST_SHOWN - 1 && count > MOST_SHOWN)
      snprintf(more, sizeof more, ", and %zu more", count - MOST_SHOWN);
    gg_say("  %-13s %s%s", label, below && *below && here[1] ? below : path, more);
  }
}

void gg_report_print(const char *here) {
  static const char *const labels[] = {"not changed", "not removed", "not moved to", "not saved"};
  size_t held = 0;
  for (gg_outcome i = 0; i < GG_WRITTEN_UNREAL; i++) held += lists[i].count;
  if (held) gg_say("the dry run held these back. --writable PATH lets a program write there");
  for (gg_outcome i = 0; i < GG_WRITTEN_UNREAL; i++) print_list(i, labels[i], here);
  if (lists[GG_WRITTEN_UNREAL].count) gg_say("--writable let through weights that are not real");
  print_list(GG_WRITTEN_UNREAL, "saved", here);
}
