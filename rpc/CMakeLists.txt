add_library(mr_rpc STATIC)
mr_sources(mr_rpc)
target_link_libraries(mr_rpc PUBLIC mr_engine PRIVATE PkgConfig::crypto PkgConfig::ssl)
