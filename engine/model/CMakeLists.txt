add_library(mr_model STATIC gguf.c gguf_values.c gguf_writer.c wrong_file.c)
target_link_libraries(mr_model PUBLIC mr_base mr_kernels)
