/* Preloaded into xyexp, this stands in for a cluster's file system, another node, or a kill. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* SHIM_KILL_AT=N ends the process just before its Nth call that could change a file. */
static void step(void) {
    static int calls;
    const char *last = getenv("SHIM_KILL_AT");
    if (last && __sync_add_and_fetch(&calls, 1) == atoi(last)) raise(SIGKILL);
}

/* With SHIM_FLOCK=missing there are no file locks. Otherwise each succeeds, as if taken on a node of its own. */
int flock(int file, int operation) {
    const char *mode = getenv("SHIM_FLOCK");
    if (!mode || strcmp(mode, "missing")) return 0;
    errno = ENOSYS;
    return -1;
}

/* SHIM_BOOT_ID names a file that stands in for the kernel's boot id, which makes this another machine. */
int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (flags & O_CREAT) step();
    const char *boot = getenv("SHIM_BOOT_ID");
    if (boot && !strcmp(path, "/proc/sys/kernel/random/boot_id")) path = boot;
    return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    step();
    return ((int (*)(const char *, mode_t))dlsym(RTLD_NEXT, "mkdir"))(path, mode);
}

int rename(const char *from, const char *to) {
    step();
    return ((int (*)(const char *, const char *))dlsym(RTLD_NEXT, "rename"))(from, to);
}
