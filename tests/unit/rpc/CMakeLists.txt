mr_tests(mr_rpc)
