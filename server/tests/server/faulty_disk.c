// A layer between a server and its files, loaded with LD_PRELOAD. FAULTY_DISK names a directory, in which these files
// switch faults on:
//
//   full        writes get half of their bytes through, and then fail with ENOSPC. Removing a reserve makes room.
//   fail-sync   an fsync fails with EIO, and what it would have kept never reaches the disk
//   slow-sync   an fsync waits
//
// Each fsync adds a line to "journal" there, from which a test works out what a power cut could leave:
//
//   synced INODE LENGTH      failed INODE LENGTH      names INODE NAME=INODE...
//
// Each inode that a line names is also linked there, so that its number is not used again and its bytes stay.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int control;
static size_t room;

__attribute__((constructor)) static void start(void) { control = open(getenv("FAULTY_DISK"), O_DIRECTORY); }

static int is_on(const char *fault) { return faccessat(control, fault, F_OK, 0) == 0; }

static void keep(int directory, const char *name, unsigned long inode) {
    char number[32];
    snprintf(number, sizeof number, "%lu", inode);
    linkat(directory, name, control, number, AT_SYMLINK_FOLLOW);
}

ssize_t write(int fd, const void *bytes, size_t count) {
    struct stat file;
    if (fd > 2 && is_on("full") && fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
        if (room > 0) {
            count = count < room ? count : room;
            room -= count;
        } else if (count < 16) {
            errno = ENOSPC;
            return -1;
        } else {
            count /= 2;
        }
    }
    return syscall(SYS_write, fd, bytes, count);
}

int unlink(const char *path) {
    struct stat file;
    if (is_on("full") && strstr(path, ".reserve") && stat(path, &file) == 0) room += file.st_size;
    return unlinkat(AT_FDCWD, path, 0);
}

static int list_names(int fd, char *line, size_t size) {
    int length = 0;
    DIR *directory = fdopendir(openat(fd, ".", O_DIRECTORY));
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type == DT_REG) {
            keep(fd, entry->d_name, entry->d_ino);
            length += snprintf(line + length, size - length, " %s=%lu", entry->d_name, entry->d_ino);
        }
    }
    closedir(directory);
    return length;
}

int fsync(int fd) {
    char line[1 << 16], path[32];
    struct stat file;
    fstat(fd, &file);
    while (is_on("slow-sync")) usleep(1000);
    int fails = is_on("fail-sync"), length;
    if (S_ISDIR(file.st_mode)) {
        length = sprintf(line, "names %lu", file.st_ino);
        length = fails ? 0 : length + list_names(fd, line + length, sizeof line - length);
    } else {
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        keep(AT_FDCWD, path, file.st_ino);
        length = sprintf(line, "%s %lu %ld", fails ? "failed" : "synced", file.st_ino, file.st_size);
    }
    // A real fsync comes first, so that a kill finds the server inside one as often as it would without this layer.
    syscall(SYS_fdatasync, fd);
    line[length++] = '\n';
    int journal = openat(control, "journal", O_WRONLY | O_APPEND | O_CREAT, 0644);
    syscall(SYS_write, journal, line, length);
    close(journal);
    errno = EIO;
    return fails ? -1 : 0;
}

int fdatasync(int fd) { return fsync(fd); }
