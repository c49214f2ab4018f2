add_library(mr_flags STATIC cli.c flag_value.c flags.c help.c)
target_link_libraries(mr_flags PUBLIC mr_base)

add_executable(millrace main.c)
target_link_libraries(millrace PRIVATE mr_flags)
set_target_properties(millrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Each command adds its files and libraries here, and a line to the table in main.c.
target_sources(millrace PRIVATE model_flags.c pull.c)
target_link_libraries(millrace PRIVATE mr_model)
target_sources(millrace PRIVATE tokenize.c)
target_link_libraries(millrace PRIVATE mr_prompter mr_schemas)
target_sources(millrace PRIVATE bench.c engine_flags.c generate.c perplexity.c table.c text_file.c)
target_link_libraries(millrace PRIVATE mr_engine)
target_sources(millrace PRIVATE batch.c queue_flags.c results.c submit.c work.c)
target_link_libraries(millrace PRIVATE mr_worker)
