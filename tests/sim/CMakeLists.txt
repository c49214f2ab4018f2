mr_test(test_worker mr_worker_loop)
target_sources(test_worker PRIVATE engine.c world.c)
