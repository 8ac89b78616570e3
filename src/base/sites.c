/* Which line of the program is running. Only the embedder can tell. */
#include "base/base.h"

static const gg_site *(*site_hook)(gg_site_kind kind);

void gg_set_site_hook(const gg_site *(*hook)(gg_site_kind kind)) {
  GG_LOCKED;
  site_hook = hook;
}

const gg_site *gg_site_of(gg_site_kind kind) {
  GG_ASSERT_LOCKED();
  return site_hook ? site_hook(kind) : NULL;
}
