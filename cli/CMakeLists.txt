set(flags cli.c flag_value.c flags.c help.c)
add_library(mr_flags STATIC ${flags})
target_link_libraries(mr_flags PUBLIC mr_base)

add_executable(millrace)
mr_sources(millrace EXCEPT ${flags})
target_link_libraries(millrace PRIVATE mr_flags mr_worker)
set_target_properties(millrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
