#include "random/version.h"

#include <stdatomic.h>

static atomic_int running;

int gg_torch_version(void) { return running; }

void gg_set_torch_version(int version) { running = version; }
