/* Two things are done to a thread by making a call in its place, and then letting it repeat its
 * own: it gets a page for the paths that we give it, and, once the view is no longer plain, the
 * filter that stops the calls that only look. Until then imports, which make tens of thousands of
 * those, run at full speed. */
#include "threads.h"

#include <search.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "calls.h"
#include "filter.h"

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

/* The call whose end is the thread's next stop. */
typedef enum awaited { NO_CALL, UNTOUCHED, CHANGED, MAPPING, FILTERING } awaited;

typedef struct thread {
  gg_tracee tracee;
  awaited awaited;
  gg_call *call;    /* if it was changed */
  uint64_t scratch; /* PATH_MAX bytes of its memory, or 0 */
  bool sees_view;
} thread;

static void *threads;
static size_t blind_count; /* of those that lack the second filter */
static bool view_matters;

static int compare(const void *a, const void *b) {
  return ((const thread *)a)->tracee.thread - ((const thread *)b)->tracee.thread;
}

static thread *find(pid_t id) {
  thread **found = tfind(&(thread){.tracee.thread = id}, &threads, compare);
  return found ? *found : NULL;
}

/* A new thread has its maker's filters. If that is in doubt, a second copy does no harm. */
static thread *obtain(pid_t id) {
  thread *t = find(id);
  if (t) return t;
  t = gg_new(sizeof *t);
  t->tracee.thread = id;
  t->sees_view = view_matters && !blind_count;
  blind_count += !t->sees_view;
  if (!tsearch(t, &threads, compare)) abort();
  return t;
}

static void set_sight(thread *t, bool sees_view) {
  blind_count = blind_count + t->sees_view - sees_view;
  t->sees_view = sees_view;
}

static void forget_image(thread *t) {
  gg_tracee_forget_memory(&t->tracee);
  free(t->call);
  t->call = NULL;
  t->scratch = 0;
  t->awaited = NO_CALL;
}

void gg_thread_ended(pid_t id) {
  thread *t = find(id);
  if (!t) return;
  tdelete(t, &threads, compare);
  forget_image(t);
  set_sight(t, true);
  free(t);
}

int gg_threads_seize(pid_t process, bool stop_before_exit) {
  long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                 PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                 PTRACE_O_TRACEVFORK | (stop_before_exit ? PTRACE_O_TRACEEXIT : 0);
  GG_TRY(gg_checked(ptrace(PTRACE_SEIZE, process, 0, options)));
  obtain(process);
  return 0;
}

static bool needs_filter(const thread *t) { return view_matters && !t->sees_view; }

/* ---- Calls of our own ---- */

static void map_scratch(thread *t) {
  gg_tracee_replace(&t->tracee, &(gg_system_call){SYS_mmap,
                                                  {0, PATH_MAX, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1}});
  t->awaited = MAPPING;
}

static void add_filter(thread *t) {
  struct {
    struct sock_fprog program;
    struct sock_filter steps[GG_LONGEST_FILTER];
  } filter = {0};
  _Static_assert(sizeof filter <= PATH_MAX, "the filter must fit in the scratch page");
  filter.program.len = gg_filter_build(GG_FOR_THE_VIEW, filter.steps);
  filter.program.filter = (void *)(t->scratch + sizeof filter.program);
  bool is_there = !gg_tracee_write(&t->tracee, t->scratch, &filter, sizeof filter);
  gg_tracee_replace(&t->tracee, &(gg_system_call){SYS_seccomp,
                                                  {SECCOMP_SET_MODE_FILTER, GG_FILTER_FLAGS,
                                                   is_there ? t->scratch : 0}});
  t->awaited = FILTERING;
}

static void interrupt(const void *node, VISIT order, __attribute__((unused)) int depth) {
  const thread *t = *(thread *const *)node;
  if ((order == postorder || order == leaf) && t->awaited == NO_CALL)
    ptrace(PTRACE_INTERRUPT, t->tracee.thread, 0, 0);
}

/* ---- The program's calls ---- */

static void change(thread *t, gg_call *call) {
  if (call->replaced && !t->scratch) {
    map_scratch(t);
    return;
  }
  if (call->replaced) {
    call->made.args[call->replaced - 1] = t->scratch;
    int error = gg_tracee_write(&t->tracee, t->scratch, call->replacement, call->replacement_size);
    if (error) {
      gg_tracee_skip(&t->tracee, error);
      return;
    }
  }
  gg_tracee_replace(&t->tracee, &call->made);
  t->call = memcpy(gg_new(sizeof *call), call, sizeof *call);
  t->awaited = CHANGED;
}

static void on_filtered_call(thread *t) {
  gg_call call = {&t->tracee};
  if (gg_tracee_fetch(&t->tracee, &call.made)) return;
  call.rule = gg_rule_for(call.made.number);
  long result = call.rule && call.rule->handle ? call.rule->handle(&call) : GG_PROCEED;
  if (result != GG_PROCEED)
    gg_tracee_skip(&t->tracee, result);
  else if (call.replaced || call.afterwards)
    change(t, &call);

  bool has_begun_to_matter = !view_matters && !gg_view_is_plain();
  view_matters |= has_begun_to_matter;
  if (needs_filter(t) && t->awaited == NO_CALL) t->awaited = UNTOUCHED;
  if (has_begun_to_matter) twalk(threads, interrupt);
}

static void on_call_end(thread *t) {
  long result = t->awaited == UNTOUCHED ? 0 : gg_tracee_result(&t->tracee);
  if (t->awaited == CHANGED && t->call->afterwards) result = t->call->afterwards(t->call, result);
  if (t->awaited == MAPPING && result > 0) t->scratch = (uint64_t)result;
  if (t->awaited == FILTERING) set_sight(t, true);
  if (t->awaited == FILTERING || (t->awaited == MAPPING && t->scratch)) result = GG_REPEAT;
  if (result == GG_REPEAT)
    gg_tracee_repeat(&t->tracee);
  else if (t->awaited != UNTOUCHED)
    gg_tracee_return(&t->tracee, result);
  free(t->call);
  t->call = NULL;
  t->awaited = NO_CALL;
}

static void on_call_start(thread *t) {
  gg_system_call own;
  if (!gg_tracee_fetch(&t->tracee, &own)) (t->scratch ? add_filter : map_scratch)(t);
}

static pid_t other_thread(const thread *t) {
  unsigned long id;
  return ptrace(PTRACE_GETEVENTMSG, t->tracee.thread, 0, &id) ? t->tracee.thread : (pid_t)id;
}

/* The thread that called exec has taken the first one's id. */
static void on_exec(thread *t) {
  const thread *caller = find(other_thread(t));
  if (caller && caller != t) {
    set_sight(t, caller->sees_view);
    gg_thread_ended(caller->tracee.thread);
  }
  forget_image(t);
}

void gg_thread_stopped(pid_t id, int code) {
  thread *t = obtain(id);
  int number = code & 0xff, event = code >> 8, delivered = 0;
  if (event == PTRACE_EVENT_SECCOMP) {
    on_filtered_call(t);
  } else if (event == PTRACE_EVENT_STOP && number != SIGTRAP) { /* stopped, as by Ctrl-Z */
    ptrace(PTRACE_LISTEN, id, 0, 0);
    return;
  } else if (event && event != PTRACE_EVENT_STOP && event != PTRACE_EVENT_EXIT) {
    if (event == PTRACE_EVENT_EXEC)
      on_exec(t);
    else
      obtain(other_thread(t));
    if (needs_filter(t)) t->awaited = UNTOUCHED;
  } else if (number == SYSTEM_CALL_STOP) {
    (t->awaited == NO_CALL ? on_call_start : on_call_end)(t);
  } else if (!event) {
    delivered = number;
  }
  ptrace(t->awaited != NO_CALL || needs_filter(t) ? PTRACE_SYSCALL : PTRACE_CONT, id, 0, delivered);
}
