add_library(mr_kernels STATIC elementary.c types.c)
target_link_libraries(mr_kernels PUBLIC mr_base)
