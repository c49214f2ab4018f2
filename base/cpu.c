#include "base/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

/* The number in the `field`th word of a file, or 0 where there is none (as for "max"). */
static long read_number(const char *folder, const char *name, int field) {
    char *path = mr_sprintf("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file) return 0;
    char line[64];
    const char *word = fgets(line, sizeof line, file);
    (void)fclose(file);
    if (word && field == 1) word = strchr(word, ' ');
    return word ? strtol(word, NULL, 10) : 0;
}

static int tighter(int a, int b) {
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static int quota_of(const char *folder, bool v2) {
    long quota = v2 ? read_number(folder, "cpu.max", 0) : read_number(folder, "cpu.cfs_quota_us", 0);
    long period = v2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? (int)MR_MIN(MR_CEIL_DIV(quota, period), MR_MAX_THREADS) : 0;
}

/* Walks up to the mount itself, which is where a container sees its own cgroup. */
static int quota_along(const char *root, char *path, bool v2) {
    int cpus = 0;
    for (;;) {
        char *folder = mr_sprintf("%s/sys/fs/cgroup%s%s", root, v2 ? "" : "/cpu", path);
        cpus = tighter(cpus, quota_of(folder, v2));
        free(folder);
        char *slash = strrchr(path, '/');
        if (!slash) return cpus;
        *slash = '\0';
    }
}

static bool names_cpu(char *controllers) {
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    }
    return false;
}

int mr_cpu_quota(const char *root) {
    char *list = mr_sprintf("%s/proc/self/cgroup", root);
    FILE *file = fopen(list, "re");
    free(list);
    if (!file) return 0;

    int cpus = 0;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) { /* id:controllers:path, with no controllers for v2 */
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        (void)strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path) continue;
        bool v2 = controllers[0] == '\0';
        if (v2 || names_cpu(controllers)) cpus = tighter(cpus, quota_along(root, path, v2));
    }
    free(line);
    (void)fclose(file);
    return cpus;
}

int mr_cpu_count(void) {
    cpu_set_t mask;
    int allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : MR_MAX_THREADS;
    return tighter(allowed, mr_cpu_quota(""));
}
