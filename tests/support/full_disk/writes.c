/* Preloaded into a process, it makes writes below the folder FULL_DISK fail as on a full disk, for as long as that
 * folder holds a file called "full". */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_refused(int file) {
    const char *folder = getenv("FULL_DISK");
    char name[PATH_MAX];
    char path[PATH_MAX] = "";
    if (folder == NULL || snprintf(name, sizeof name, "%s/full", folder) < 0 || access(name, F_OK) != 0) {
        return false;
    }
    if (snprintf(name, sizeof name, "/proc/self/fd/%d", file) < 0 || readlink(name, path, sizeof path - 1) < 0) {
        return false;
    }
    errno = ENOSPC;
    return strncmp(path, folder, strlen(folder)) == 0;
}

ssize_t write(int file, const void *bytes, size_t count) {
    return is_refused(file) ? -1 : syscall(SYS_write, file, bytes, count);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    return is_refused(file) ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return pwrite64(file, bytes, count, offset);
}
