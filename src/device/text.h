/* What the readers of typed text share. None of it depends on the locale. */
#ifndef GG_TEXT_H
#define GG_TEXT_H

#include "base/base.h"

enum { GG_WORD = 128 }; /* the room for one item */

static inline bool gg_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline char gg_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }

/* Copies `length` bytes without the white space around them, and with one plain space for each
 * stretch of it within. Returns false if they do not fit. */
bool gg_copy_trimmed(const char *text, size_t length, char out[GG_WORD]);

#endif
