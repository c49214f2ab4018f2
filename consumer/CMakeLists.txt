add_library(mr_consumer STATIC)
mr_sources(mr_consumer)
target_link_libraries(mr_consumer PUBLIC mr_base PkgConfig::rdkafka)
