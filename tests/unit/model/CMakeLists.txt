mr_tests(mr_model)
