#include "base/host.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"

/* The number in the `field`th word of a file, or 0 where there is none (as for "max"). */
static int64_t read_number(const char *folder, const char *name, int field) {
    char *path = mr_sprintf("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file) return 0;
    char line[64];
    const char *word = fgets(line, sizeof line, file);
    (void)fclose(file);
    if (word && field == 1) word = strchr(word, ' ');
    return word ? strtoll(word, NULL, 10) : 0;
}

static int64_t tighter(int64_t a, int64_t b) {
    return a <= 0 || (b > 0 && b < a) ? b : a;
}

static int64_t read_cpus(const char *folder, bool v2) {
    int64_t quota = v2 ? read_number(folder, "cpu.max", 0) : read_number(folder, "cpu.cfs_quota_us", 0);
    int64_t period = v2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? MR_CEIL_DIV(quota, period) : 0;
}

/* Walks up to the mount itself, which is where a container sees its own cgroup. v2 has no controller. */
static void read_along(const char *root, const char *controller, const char *cgroup,
                       mr_cgroup_limits *limits) {
    const bool v2 = controller[0] == '\0';
    char *path = mr_strdup(cgroup);
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        char *folder = mr_sprintf("%s/sys/fs/cgroup/%s%s", root, controller, path);
        limits->cpus = tighter(limits->cpus, read_cpus(folder, v2));
        limits->memory_bytes = tighter(limits->memory_bytes,
                                       read_number(folder, v2 ? "memory.max" : "memory.limit_in_bytes", 0));
        free(folder);
    }
    free(path);
}

mr_cgroup_limits mr_host_cgroup_limits(const char *root) {
    mr_cgroup_limits limits = {0};
    char *list = mr_sprintf("%s/proc/self/cgroup", root);
    FILE *file = fopen(list, "re");
    free(list);
    if (!file) return limits;

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) { /* id:controller,controller:path */
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        (void)strsep(&path, ":");
        for (char *controllers = strsep(&path, ":"); path && controllers;) {
            read_along(root, strsep(&controllers, ","), path, &limits);
        }
    }
    free(line);
    (void)fclose(file);
    return limits;
}

int mr_host_cpu_count(void) {
    cpu_set_t mask;
    int allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : MR_MAX_THREADS;
    return (int)tighter(allowed, mr_host_cgroup_limits("").cpus);
}

uint64_t mr_host_memory_bytes(void) {
    struct rlimit address_space = {RLIM_INFINITY, RLIM_INFINITY};
    (void)getrlimit(RLIMIT_AS, &address_space);
    uint64_t bytes = (uint64_t)tighter(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                       mr_host_cgroup_limits("").memory_bytes);
    return MR_MIN(bytes, address_space.rlim_cur);
}

uint64_t mr_host_free_bytes(void) {
    static const char label[] = "MemAvailable:";
    int64_t available = 0;
    FILE *file = fopen("/proc/meminfo", "re");
    for (char line[128]; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) == 0)
            available = strtoll(line + strlen(label), NULL, 10) << 10;
    }
    if (file) (void)fclose(file);
    return (uint64_t)tighter((int64_t)mr_host_memory_bytes(), available);
}
