/* Every system call that takes a path, or can change a file without a writable descriptor. Calls
 * that are newer than this list fail: see filter.c. */
#include <sys/syscall.h>

#include "calls.h"

#define STAY AT_SYMLINK_NOFOLLOW

const gg_rule gg_rules[] = {
    {SYS_openat, GG_IF_WRITING, gg_on_open, {1, 2}, .value = 3},
    {SYS_truncate, GG_ALWAYS, gg_on_truncate, {0, 1}},
    {SYS_mkdirat, GG_ALWAYS, gg_on_mkdir, {1, 2}},
    {SYS_mknodat, GG_ALWAYS, gg_on_make, {1, 2}},
    {SYS_symlinkat, GG_ALWAYS, gg_on_make, {2, 3}},
    {SYS_bind, GG_ALWAYS, gg_on_bind},
    {SYS_unlinkat, GG_ALWAYS, gg_on_unlink, {1, 2}, .flags = 3},
    {SYS_renameat, GG_ALWAYS, gg_on_rename, {1, 2}, {3, 4}},
    {SYS_renameat2, GG_ALWAYS, gg_on_rename, {1, 2}, {3, 4}, .value = 5},
    {SYS_linkat, GG_ALWAYS, gg_on_link, {1, 2}, {3, 4}, .flags = 5},
    {SYS_fchmod, GG_ALWAYS, gg_on_chmod, {1, 0}, .value = 2},
    {SYS_fchmodat, GG_ALWAYS, gg_on_chmod, {1, 2}, .value = 3},
    {SYS_fchown, GG_ALWAYS, gg_on_chown, {1, 0}},
    {SYS_fchownat, GG_ALWAYS, gg_on_chown, {1, 2}, .flags = 5},
    {SYS_utimensat, GG_ALWAYS, gg_on_utimensat, {1, 2}, .flags = 4, .value = 3},
    {SYS_setxattr, GG_ALWAYS, gg_on_setxattr, {0, 1}},
    {SYS_lsetxattr, GG_ALWAYS, gg_on_setxattr, {0, 1}, .implied = STAY},
    {SYS_fsetxattr, GG_ALWAYS, gg_on_setxattr, {1, 0}},
    {SYS_removexattr, GG_ALWAYS, gg_on_removexattr, {0, 1}, .value = 2},
    {SYS_lremovexattr, GG_ALWAYS, gg_on_setxattr, {0, 1}, .implied = STAY},
    {SYS_fremovexattr, GG_ALWAYS, gg_on_removexattr, {1, 0}, .value = 2},
    {SYS_ioctl, GG_IF_FILE_CONTROL, gg_on_setxattr, {1, 0}, .value = 2},

    {SYS_write, GG_IF_LARGE, gg_on_write, .value = 3},
    {SYS_pwrite64, GG_IF_LARGE, gg_on_write, .value = 3},
    {SYS_writev, GG_ALWAYS, gg_on_writev},
    {SYS_fallocate, GG_ALWAYS, gg_on_fallocate},
    {SYS_sendfile, GG_ALWAYS, gg_on_transfer, {2}, {1}},
    {SYS_copy_file_range, GG_ALWAYS, gg_on_transfer, {1}, {3}},

    {SYS_newfstatat, GG_IF_NAMED, gg_on_stat, {1, 2}, .flags = 4, .value = 3},
    {SYS_statx, GG_IF_NAMED, gg_on_statx, {1, 2}, .flags = 3, .value = 5},
    {SYS_faccessat, GG_ONCE_REDIRECTED, gg_on_look, {1, 2}},
    {SYS_faccessat2, GG_ONCE_REDIRECTED, gg_on_look, {1, 2}, .flags = 4},
    {SYS_readlinkat, GG_ONCE_REDIRECTED, gg_on_readlink, {1, 2}, .value = 3, .implied = STAY},
    {SYS_chdir, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}},
    {SYS_statfs, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}},
    {SYS_getxattr, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}},
    {SYS_lgetxattr, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}, .implied = STAY},
    {SYS_listxattr, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}},
    {SYS_llistxattr, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}, .implied = STAY},
    {SYS_inotify_add_watch, GG_ONCE_REDIRECTED, gg_on_look, {0, 2}},
    {SYS_execve, GG_ONCE_REDIRECTED, gg_on_exec, {0, 1}},
    {SYS_execveat, GG_ONCE_REDIRECTED, gg_on_exec, {1, 2}, .flags = 5},
    {SYS_getcwd, GG_ONCE_REDIRECTED, gg_on_getcwd},
    {SYS_getdents64, GG_ONCE_REDIRECTED, gg_on_list},
    {SYS_connect, GG_ONCE_REDIRECTED, gg_on_connect},

#ifdef SYS_open /* the older forms, which Arm never had */
    {SYS_open, GG_IF_WRITING, gg_on_open, {0, 1}, .value = 2},
    {SYS_creat, GG_ALWAYS, gg_on_open, {0, 1}, .implied = O_CREAT | O_WRONLY | O_TRUNC},
    {SYS_mkdir, GG_ALWAYS, gg_on_mkdir, {0, 1}},
    {SYS_mknod, GG_ALWAYS, gg_on_make, {0, 1}},
    {SYS_symlink, GG_ALWAYS, gg_on_make, {0, 2}},
    {SYS_unlink, GG_ALWAYS, gg_on_unlink, {0, 1}},
    {SYS_rmdir, GG_ALWAYS, gg_on_unlink, {0, 1}, .implied = AT_REMOVEDIR},
    {SYS_rename, GG_ALWAYS, gg_on_rename, {0, 1}, {0, 2}},
    {SYS_link, GG_ALWAYS, gg_on_link, {0, 1}, {0, 2}},
    {SYS_chmod, GG_ALWAYS, gg_on_chmod, {0, 1}, .value = 2},
    {SYS_chown, GG_ALWAYS, gg_on_chown, {0, 1}},
    {SYS_lchown, GG_ALWAYS, gg_on_chown, {0, 1}, .implied = STAY},
    {SYS_utime, GG_ALWAYS, gg_on_utime, {0, 1}, .value = 2},
    {SYS_utimes, GG_ALWAYS, gg_on_utimes, {0, 1}, .value = 2},
    {SYS_futimesat, GG_ALWAYS, gg_on_utimes, {1, 2}, .value = 3},
    {SYS_stat, GG_ONCE_REDIRECTED, gg_on_stat, {0, 1}, .value = 2},
    {SYS_lstat, GG_ONCE_REDIRECTED, gg_on_stat, {0, 1}, .value = 2, .implied = STAY},
    {SYS_access, GG_ONCE_REDIRECTED, gg_on_look, {0, 1}},
    {SYS_readlink, GG_ONCE_REDIRECTED, gg_on_readlink, {0, 1}, .value = 2, .implied = STAY},
#endif

    {SYS_openat2, GG_NOT_PROVIDED},
    {SYS_io_uring_setup, GG_NOT_PROVIDED},
    {SYS_open_by_handle_at, GG_NOT_ALLOWED},
    {SYS_mount, GG_NOT_ALLOWED},
    {SYS_umount2, GG_NOT_ALLOWED},
    {SYS_open_tree, GG_NOT_ALLOWED},
    {SYS_move_mount, GG_NOT_ALLOWED},
    {SYS_fsopen, GG_NOT_ALLOWED},
    {SYS_fspick, GG_NOT_ALLOWED},
    {SYS_chroot, GG_NOT_ALLOWED},
    {SYS_pivot_root, GG_NOT_ALLOWED},
    {SYS_setns, GG_NOT_ALLOWED},
    {SYS_acct, GG_NOT_ALLOWED},
    {SYS_swapon, GG_NOT_ALLOWED},
};

const size_t gg_rule_count = GG_COUNTOF(gg_rules);

const gg_rule *gg_rule_for(long number) {
  for (size_t i = 0; i < gg_rule_count; i++)
    if (gg_rules[i].number == number) return &gg_rules[i];
  return NULL;
}
