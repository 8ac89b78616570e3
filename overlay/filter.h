/* The seccomp programs that stop the calls of rules.c. A thread keeps them, and hands them down. */
#ifndef GG_OVERLAY_FILTER_H
#define GG_OVERLAY_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "support.h"

enum { GG_LONGEST_FILTER = 400, GG_LARGE_WRITE = 16 << 10 };

typedef enum gg_filter_kind { GG_FROM_THE_START, GG_FOR_THE_VIEW } gg_filter_kind;

/* Returns the length. */
unsigned short gg_filter_build(gg_filter_kind kind, struct sock_filter out[GG_LONGEST_FILTER]);

/* Older kernels would otherwise slow the program down, to defend a sandbox that this is not. */
#define GG_FILTER_FLAGS SECCOMP_FILTER_FLAG_SPEC_ALLOW

#endif
