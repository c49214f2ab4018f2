add_library(mr_model STATIC)
mr_sources(mr_model)
target_link_libraries(mr_model PUBLIC mr_base mr_kernels PkgConfig::jansson PRIVATE PkgConfig::crypto PkgConfig::curl)
# Lets the compiler turn the quantizers' clamps into vector code. It changes no result.
target_compile_options(mr_model PRIVATE -fno-trapping-math)
