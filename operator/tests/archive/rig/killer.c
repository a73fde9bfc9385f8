// Kills the process that preloads this when it opens or removes a log segment for the Nth time, with N in KILL_AT.
// In an agent, only compaction does either.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long touched;

static void count(const char *path) {
    if (strstr(path, ".log.zst") && ++touched == atol(getenv("KILL_AT"))) {
        kill(getpid(), SIGKILL);
    }
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    count(path);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int unlink(const char *path) {
    count(path);
    return syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}
