#include "device/text.h"

#include <string.h>

bool gg_copy_trimmed(const char *text, size_t length, char out[GG_WORD]) {
  size_t n = 0;
  bool after_space = false;
  for (size_t i = 0; i < length; i++) {
    bool no_break = i + 1 < length && !strncmp(text + i, "\xC2\xA0", 2);
    bool space = no_break || strchr(" \t\r\n", text[i]);
    if (!space && n + after_space >= GG_WORD - 1) return false;
    if (!space && after_space) out[n++] = ' ';
    if (!space) out[n++] = text[i];
    after_space = space && n;
    i += no_break;
  }
  out[n] = '\0';
  return true;
}
