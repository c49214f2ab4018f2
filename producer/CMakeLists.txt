add_library(mr_producer STATIC producer.c)
target_link_libraries(mr_producer PUBLIC mr_base PkgConfig::rdkafka)
