foreach(name test_engine test_sampler test_scheduler test_stage test_transcript)
  mr_test(${name} mr_engine)
endforeach()
