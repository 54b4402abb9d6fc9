// Stands between the binary and the files of one directory. It writes each change to a journal, from which
// faulty_disk.rs works out what a disk would hold after a power cut, and it makes one chosen call go wrong.
//
//   DISK_DIR, DISK_JOURNAL   the directory, and the journal to append to
//   DISK_FAULT               "fail" or "cut": the chosen call returns EIO, or the process dies before it
//   DISK_KINDS, DISK_FILE    which calls count: letters of `enum kind`, and a part of the path, whose end reads as $
//   DISK_NTH                 which of those is chosen, from 1
//   DISK_IGNORES_SYNCS       if set, no sync is recorded, as with a disk that only pretends
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum kind { WRITE = 'w', SYNC = 's', TRUNCATE = 't', RENAME = 'r', UNLINK = 'u', FAILED_SYNC = 'f', FAULT = '!' };

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// Held from a call until its record is written, so that the journal has the true order.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// A record is its kind, a number, the lengths of path and data, and then those two.
static void record(enum kind kind, const char *path, uint64_t number, const void *data, size_t data_bytes) {
    static int journal = -1;
    if (journal < 0) journal = open(getenv("DISK_JOURNAL"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    uint64_t head[] = {kind, number, strlen(path), data_bytes};
    const struct iovec parts[] = {{head, sizeof head}, {(void *)path, head[2]}, {(void *)data, data_bytes}};
    if (writev(journal, parts, 3) < 0) abort();
}

// SQLite's index of the log is shared memory, which no crash needs.
static int is_watched(const char *path) {
    const char *dir = getenv("DISK_DIR");
    return !strncmp(path, dir, strlen(dir)) && !strstr(path, "-shm") && !strstr(path, " (deleted)");
}

static int find_watched(int fd, char *path) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return is_watched(path);
}

// Takes the lock, and says whether this call is to fail.
static int begin(enum kind kind, const char *path) {
    static long counted;
    pthread_mutex_lock(&lock);
    const char *fault = getenv("DISK_FAULT");
    char ended[PATH_MAX + 1];
    snprintf(ended, sizeof ended, "%s$", path);
    if (!fault || !strchr(getenv("DISK_KINDS"), kind) || !strstr(ended, getenv("DISK_FILE"))) return 0;
    if (++counted != atol(getenv("DISK_NTH"))) return 0;
    record(FAULT, path, kind, "", 0);
    if (!strcmp(fault, "cut")) raise(SIGKILL);
    return 1;
}

static ssize_t end(int fails, ssize_t result) {
    int cause = fails ? EIO : errno;
    pthread_mutex_unlock(&lock);
    errno = cause;
    return fails ? -1 : result;
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    char path[PATH_MAX];
    if (!find_watched(fd, path)) return REAL(pwrite64)(fd, bytes, count, offset);
    int fails = begin(WRITE, path);
    ssize_t written = fails ? -1 : REAL(pwrite64)(fd, bytes, count, offset);
    if (written > 0) record(WRITE, path, offset, bytes, written);
    return end(fails, written);
}

int ftruncate64(int fd, off64_t length) {
    char path[PATH_MAX];
    if (!find_watched(fd, path)) return REAL(ftruncate64)(fd, length);
    int fails = begin(TRUNCATE, path);
    int result = fails ? -1 : REAL(ftruncate64)(fd, length);
    if (!result) record(TRUNCATE, path, length, "", 0);
    return end(fails, result);
}

// The real disk is never synced: the journal alone says what is safe.
int fsync(int fd) {
    char path[PATH_MAX];
    if (!find_watched(fd, path)) return REAL(fsync)(fd);
    int fails = begin(SYNC, path);
    if (!getenv("DISK_IGNORES_SYNCS")) record(fails ? FAILED_SYNC : SYNC, path, 0, "", 0);
    return end(fails, 0);
}

int fdatasync(int fd) { return fsync(fd); }

int rename(const char *from, const char *to) {
    if (!is_watched(to)) return REAL(rename)(from, to);
    int fails = begin(RENAME, to);
    int result = fails ? -1 : REAL(rename)(from, to);
    if (!result) record(RENAME, from, 0, to, strlen(to));
    return end(fails, result);
}

int unlink(const char *path) {
    if (!is_watched(path)) return REAL(unlink)(path);
    int fails = begin(UNLINK, path);
    int result = fails ? -1 : REAL(unlink)(path);
    if (!result) record(UNLINK, path, 0, "", 0);
    return end(fails, result);
}
