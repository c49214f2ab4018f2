mr_tests(mr_flags)
