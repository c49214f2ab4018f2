mr_test(test_flags mr_flags)
mr_test(test_suggest mr_base)
