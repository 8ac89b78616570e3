/* The process that traces the program. It is not the program's parent, so the program keeps its
 * process id, its signals and its exit status; and it has a session of its own, so it still puts
 * things in order after the program has been killed. */
#ifndef GG_OVERLAY_SUPERVISOR_H
#define GG_OVERLAY_SUPERVISOR_H

#include <stdbool.h>

/* Puts this process under the overlay, or leaves it as it was and returns a negative errno. The
 * supervisor takes over the stage, and the descriptor that holds it. */
int gg_supervise_me(int stage);
bool gg_is_supervised(void);

#endif
