/* Steering the program's threads from one stop to the next. */
#ifndef GG_OVERLAY_THREADS_H
#define GG_OVERLAY_THREADS_H

#include "support.h"

/* Traces a process and all that it starts. They are killed if the tracer ends first. */
int gg_threads_seize(pid_t process, bool stop_before_exit);

/* `code` is what waitid() gives as the status of a stop. The thread goes on afterwards. */
void gg_thread_stopped(pid_t id, int code);
void gg_thread_ended(pid_t id);

#endif
