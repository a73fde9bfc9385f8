// Moves the clocks of the process that preloads this, as the file that CLOCK_OFFSET_FILE names says.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile struct {
    // The wall clock is wrong by this much.
    int64_t wrong_seconds;
    // This much more time has passed, by every clock.
    int64_t skipped_seconds;
} *offsets;

__attribute__((constructor)) static void map_offsets(void) {
    int file = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
    offsets = mmap(NULL, sizeof *offsets, PROT_READ, MAP_SHARED, file, 0);
    close(file);
}

// The kernel skips no time, so a deadline is moved back to its clock. Otherwise no idle thread would ever end.
long syscall(long number, ...) {
    static long (*real_syscall)(long, ...);
    if (!real_syscall) {
        real_syscall = dlsym(RTLD_NEXT, "syscall");
    }
    va_list list;
    va_start(list, number);
    long words[6];
    for (int index = 0; index < 6; index++) {
        words[index] = va_arg(list, long);
    }
    va_end(list);
    struct timespec deadline;
    if (offsets && number == SYS_futex && (int)words[1] == FUTEX_WAIT_BITSET_PRIVATE && words[3]) {
        deadline = *(struct timespec *)words[3];
        deadline.tv_sec = deadline.tv_sec > offsets->skipped_seconds ? deadline.tv_sec - offsets->skipped_seconds : 0;
        words[3] = (long)&deadline;
    }
    return real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// The same for the thread with which the allocator gives memory back. Only the wall clock reads over a billion.
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *asked) {
    if (asked->tv_sec > 1000000000) {
        return pthread_cond_clockwait(condition, mutex, CLOCK_REALTIME, asked);
    }
    struct timespec deadline = *asked;
    deadline.tv_sec -= offsets ? offsets->skipped_seconds : 0;
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int outcome = syscall(SYS_clock_gettime, clock, time);
    if (outcome != 0 || !offsets) {
        return outcome;
    }
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        time->tv_sec += offsets->wrong_seconds + offsets->skipped_seconds;
    } else if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) {
        time->tv_sec += offsets->skipped_seconds;
    }
    return 0;
}

// Where time is skipped, a file is dated by that clock too, and no time is spent on the disk.
int fsync(int file) {
    if (!offsets || offsets->skipped_seconds == 0) {
        return syscall(SYS_fsync, file);
    }
    struct timespec times[2];
    clock_gettime(CLOCK_REALTIME, &times[0]);
    times[1] = times[0];
    return futimens(file, times);
}
