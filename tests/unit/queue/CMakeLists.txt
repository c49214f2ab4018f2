mr_tests(mr_worker)
target_sources(test_policy PRIVATE ${PROJECT_SOURCE_DIR}/cli/policy_flags.c)
