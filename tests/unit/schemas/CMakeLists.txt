mr_tests(mr_schemas PkgConfig::avro PkgConfig::crypto PkgConfig::jansson)
