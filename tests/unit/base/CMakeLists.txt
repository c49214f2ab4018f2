mr_test(test_host mr_base)
mr_test(test_strings mr_base)
mr_test(test_threads mr_base)
