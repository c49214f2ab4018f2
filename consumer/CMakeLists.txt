add_library(mr_consumer STATIC consumer.c intake.c ledger.c port.c reader.c)
target_link_libraries(mr_consumer PUBLIC mr_base PkgConfig::rdkafka)
