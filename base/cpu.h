/* How much of the machine this process may use. */
#pragma once

/* The CPUs in the affinity mask, or the cgroup's CPU quota if that is less. At least 1. */
int mr_cpu_count(void);

/* The tightest CPU quota on this process's cgroup and its ancestors (v1 or v2), rounded up to whole
 * CPUs, or 0 with no quota. `root` is put before the /proc and /sys paths: "" outside tests. */
int mr_cpu_quota(const char *root);
