mr_test(test_ledger mr_consumer)
foreach(name lines manifest order settings)
  mr_test(test_${name} mr_worker)
endforeach()
