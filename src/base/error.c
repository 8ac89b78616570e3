#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"

static _Thread_local char last_error[GG_MESSAGE_SIZE];

const char *gg_last_error(void) { return last_error; }

void gg_set_error(const char *format, ...) {
  char text[sizeof last_error];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  memcpy(last_error, text, strlen(text) + 1);
}

void gg_warn(const char *format, ...) {
  char text[GG_MESSAGE_SIZE];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  fprintf(stderr, "ghostgpu: %s\n", text);
}

void gg_assertion_failed(const char *claim, const char *file, int line) {
  gg_warn("a bug of ours: %s does not hold at %s:%d", claim, file, line);
  abort();
}

void gg_append(char *text, size_t capacity, const char *format, ...) {
  size_t length = strlen(text);
  va_list args;
  va_start(args, format);
  vsnprintf(text + length, capacity - length, format, args);
  va_end(args);
}

gg_size_text gg_format_size(uint64_t bytes) {
  gg_size_text out = {""};
  size_t unit = bytes <= GG_MIB ? GG_KIB : bytes <= GG_GIB ? GG_MIB : GG_GIB;
  if (bytes <= GG_KIB)
    gg_append(out.text, sizeof out.text, "%u bytes", (unsigned)bytes);
  else
    gg_append(out.text, sizeof out.text, "%.2f %ciB", (double)bytes / (double)unit,
              "KMG"[gg_log2(unit) / 10 - 1]);
  return out;
}
