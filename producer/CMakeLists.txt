add_library(mr_producer STATIC)
mr_sources(mr_producer)
target_link_libraries(mr_producer PUBLIC mr_base PkgConfig::rdkafka)
