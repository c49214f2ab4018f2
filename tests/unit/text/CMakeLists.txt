mr_tests(mr_engine)
