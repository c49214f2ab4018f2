add_library(mr_kernels STATIC types.c)
target_link_libraries(mr_kernels PUBLIC mr_base)
