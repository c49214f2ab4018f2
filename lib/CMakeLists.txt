add_library(libmillrace SHARED ${PROJECT_SOURCE_DIR}/cli/policy_flags.c ${PROJECT_SOURCE_DIR}/worker/policy.c)
mr_sources(libmillrace)
target_link_libraries(libmillrace PRIVATE mr_engine_flags mr_schemas)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/millrace.map)
target_link_options(libmillrace PRIVATE LINKER:--version-script=${exports})
if(NOT MILLRACE_SANITIZE) # clang leaves a sanitizer's own symbols to the program
  target_link_options(libmillrace PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(libmillrace PROPERTIES OUTPUT_NAME millrace SOVERSION 1 LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
