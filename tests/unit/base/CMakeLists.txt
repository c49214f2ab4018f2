mr_tests(mr_base)
