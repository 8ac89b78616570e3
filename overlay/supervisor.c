#include "supervisor.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "filter.h"
#include "notes.h"
#include "publish.h"
#include "report.h"
#include "stage.h"
#include "threads.h"

bool gg_is_supervised(void) { return !removexattr("/", GG_NOTE_PREFIX "present"); }

static void silence(int descriptor) {
  int nowhere = open("/dev/null", O_RDWR);
  if (nowhere < 0 || nowhere == descriptor) return;
  dup2(nowhere, descriptor);
  close(nowhere);
}

/* Whoever reads the program's output waits until nobody has it open. */
static void let_go_of_descriptors(int stage) {
  enum { KEPT = 3 };
  dup2(stage, KEPT);
  syscall(SYS_close_range, KEPT + 1, ~0U, 0);
  silence(STDIN_FILENO);
  silence(STDOUT_FILENO);
  struct rlimit files;
  if (!getrlimit(RLIMIT_NOFILE, &files))
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

/* Whether this event is the end of the program. */
static bool ends(const siginfo_t *event, gg_ending *out) {
  int status = event->si_code == CLD_EXITED ? W_EXITCODE(event->si_status, 0) : SIGKILL;
  if (event->si_code == CLD_TRAPPED) {
    unsigned long announced;
    if (event->si_status >> 8 != PTRACE_EVENT_EXIT ||
        ptrace(PTRACE_GETEVENTMSG, event->si_pid, 0, &announced))
      return false;
    status = (int)announced;
  }
  *out = WIFSIGNALED(status) ? GG_KILLED : status ? GG_FAILED : GG_SUCCEEDED;
  return true;
}

/* The program's parent hears of its end only once we have collected it, and so after the list. */
static void serve(pid_t program, const char *here) {
  gg_ending ending = GG_KILLED;
  bool has_ended = false, was_outlived = false;
  for (siginfo_t event; !waitid(P_ALL, 0, &event, WEXITED | WNOWAIT | __WALL);) {
    was_outlived |= has_ended && event.si_pid != program;
    if (!has_ended && event.si_pid == program && (has_ended = ends(&event, &ending))) {
      gg_publish(ending);
      gg_report_print(here);
      silence(STDERR_FILENO);
    }
    if (event.si_code == CLD_TRAPPED) {
      gg_thread_stopped(event.si_pid, event.si_status);
    } else {
      waitpid(event.si_pid, NULL, __WALL);
      gg_thread_ended(event.si_pid);
    }
  }
  if (was_outlived) gg_publish(ending);
  gg_remove_tree(gg_stage);
}

static void send_number(int line, int number) { send(line, &number, sizeof number, MSG_NOSIGNAL); }

static int receive_number(int line) {
  int number;
  return recv(line, &number, sizeof number, MSG_WAITALL) == sizeof number ? number : -EPIPE;
}

static _Noreturn void become_supervisor(pid_t program, int line, int stage) {
  gg_path here;
  if (!getcwd(here, sizeof here)) gg_set_path(here, "/");
  setsid();
  static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGINT, SIGHUP, SIGTERM};
  for (size_t i = 0; i < GG_COUNTOF(ignored); i++) signal(ignored[i], SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  send_number(line, getpid());
  /* A container ends with its first process, so then we must be done before that is. */
  int error = receive_number(line);
  if (!error) error = gg_threads_seize(program, program == 1);
  send_number(line, error);
  if (error) _exit(1);
  let_go_of_descriptors(stage);
  serve(program, here);
  _exit(0);
}

static int start_supervisor(int stage) {
  int line[2];
  GG_TRY(gg_checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line)));
  pid_t program = getpid(), between = fork();
  if (!between) {
    close(line[0]);
    if (!fork()) become_supervisor(program, line[1], stage);
    _exit(0);
  }
  close(line[1]);
  if (between > 0) waitpid(between, NULL, 0);
  int result = receive_number(line[0]);
  if (result > 0) {
    prctl(PR_SET_PTRACER, result); /* for Yama, where there is one */
    send_number(line[0], 0);
    result = receive_number(line[0]);
  }
  close(line[0]);
  return result;
}

int gg_supervise_me(int stage) {
  uint32_t action = SECCOMP_RET_TRACE;
  GG_TRY(gg_checked(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action)));
  GG_TRY(gg_checked(access("/proc/self/fdinfo", F_OK)));
  GG_TRY(start_supervisor(stage));
  close(stage);
  struct sock_filter steps[GG_LONGEST_FILTER];
  struct sock_fprog filter = {gg_filter_build(GG_FROM_THE_START, steps), steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, GG_FILTER_FLAGS, &filter) ||
      !gg_is_supervised()) {
    gg_say("cannot protect your files, so the dry run does not start: %s", strerror(errno));
    _exit(1);
  }
  return 0;
}
