add_library(mr_model STATIC)
mr_sources(mr_model)
target_link_libraries(mr_model PUBLIC mr_base mr_kernels PkgConfig::jansson PRIVATE PkgConfig::crypto)
