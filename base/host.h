/* How much of the machine this process may use. A container sees all of the host's CPUs and memory, so
 * its cgroup (v1 or v2), and each one above it, has a say. */
#pragma once

#include <stdint.h>

/* The CPUs in the affinity mask, or the cgroup's quota if that is less. At least 1. */
int mr_host_cpu_count(void);

/* The least of physical memory, the cgroup's limit and the limit on address space. */
uint64_t mr_host_memory_bytes(void);

/* The same, but no more than the kernel could give without swapping. */
uint64_t mr_host_free_bytes(void);

/* Each is 0 where nothing limits it. */
typedef struct {
    int64_t cpus; /* the quota, rounded up */
    int64_t memory_bytes;
} mr_cgroup_limits;

/* `root` is put before the /proc and /sys paths: "" outside tests. */
mr_cgroup_limits mr_host_cgroup_limits(const char *root);
