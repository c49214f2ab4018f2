#include <sched.h>

#include "base/host.h"
#include "tests/unit/model/scratch.h"

static void put(const char *path, const char *content) {
    mr_error err;
    assert_true(mr_file_make_parent(path, &err));
    put_file(path, mr_str_of(content));
}

static void the_tightest_v2_limit_on_the_way_up_counts(void **state) {
    (void)state;
    put("v2/proc/self/cgroup", "0::/pods/one\n");
    put("v2/sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    put("v2/sys/fs/cgroup/pods/one/memory.max", "4096\n");
    put("v2/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    put("v2/sys/fs/cgroup/pods/memory.max", "max\n");
    put("v2/sys/fs/cgroup/cpu.max", "800000 100000\n");
    mr_cgroup_limits limits = mr_host_cgroup_limits("v2");
    assert_int_equal(limits.cpus, 3);
    assert_int_equal(limits.memory_bytes, 4096);
}

static void a_v1_container_finds_its_limits_at_the_mount(void **state) {
    (void)state;
    put("v1/proc/self/cgroup",
        "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/x\nnonsense\n");
    put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    put("v1/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "8589934592\n");
    mr_cgroup_limits limits = mr_host_cgroup_limits("v1");
    assert_int_equal(limits.cpus, 1);
    assert_int_equal(limits.memory_bytes, 8589934592);

    put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(mr_host_cgroup_limits("v1").cpus, 0);
    assert_int_equal(mr_host_cgroup_limits("nowhere").cpus, 0);
}

static void the_cpu_count_follows_affinity(void **state) {
    (void)state;
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_in_range(mr_host_cpu_count(), 1, CPU_COUNT(&before));
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(mr_host_cpu_count(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_v2_limit_on_the_way_up_counts),
        cmocka_unit_test(a_v1_container_finds_its_limits_at_the_mount),
        cmocka_unit_test(the_cpu_count_follows_affinity),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
