foreach(name test_avro test_golden test_job test_metadata test_outputs)
  mr_test(${name} mr_schemas PkgConfig::avro PkgConfig::crypto PkgConfig::jansson)
endforeach()
