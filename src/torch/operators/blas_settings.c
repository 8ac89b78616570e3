/* The variables that size cuBLAS's workspaces. */
#include <string.h>

#include "device/text.h"
#include "torch/operators/operators.h"

static int64_t workspace_product(int64_t a, int64_t b) {
  return b && a > GG_LARGEST_WORKSPACE / b ? GG_LARGEST_WORKSPACE : a * b;
}

/* Moves past the digits at `*text`, and returns their number; -1 if there are none. */
static int64_t read_count(const char **text) {
  int64_t count = gg_is_digit(**text) ? 0 : -1;
  for (; gg_is_digit(**text); ++*text) count = workspace_product(count, 10) + (**text - '0');
  return count;
}

int64_t gg_parse_workspaces(const char *text) {
  int64_t total = -1;
  while (text && (text = strchr(text, ':'))) {
    text++;
    int64_t kib = read_count(&text);
    if (kib < 0 || *text != ':' || !gg_is_digit(text[1])) continue;
    text++;
    total = GG_MAX(total, 0) + workspace_product(workspace_product(kib, 1024), read_count(&text));
    total = GG_MIN(total, GG_LARGEST_WORKSPACE);
  }
  return total;
}

int64_t gg_parse_workspace_kib(const char *text) {
  if (text) text += strspn(text, " \t");
  int64_t kib = text ? read_count(&text) : -1;
  return kib < 0 ? -1 : workspace_product(kib, 1024);
}
