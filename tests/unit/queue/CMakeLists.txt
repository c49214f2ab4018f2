mr_tests(mr_worker)
