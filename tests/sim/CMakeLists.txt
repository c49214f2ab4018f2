add_library(mr_sim STATIC board.c engine.c group.c schedule.c transaction.c world.c)
target_link_libraries(mr_sim PUBLIC mr_worker_loop PkgConfig::cmocka)
target_link_options(mr_sim INTERFACE LINKER:--wrap=mr_job_decode_record)

mr_test(test_worker mr_sim)

mr_test(test_schedules mr_sim)
target_link_options(test_schedules PRIVATE LINKER:--wrap=mr_ledger_save,--wrap=mr_ledger_is_done
                                           LINKER:--wrap=mr_counter_end)
if(MILLRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  target_compile_definitions(test_schedules PRIVATE SCHEDULES=300)
endif()

if(MILLRACE_SANITIZE MATCHES thread)
  target_sources(millrace PRIVATE c11_threads.c)
endif()

# The real program, but for jobs that crash it, for tests/e2e/test_crash.py.
get_target_property(sources millrace SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/cli/ REGEX "^[^/]")
get_target_property(libraries millrace LINK_LIBRARIES)
add_executable(millrace-crashing crashing.c ${sources})
target_link_libraries(millrace-crashing PRIVATE ${libraries})
target_link_options(millrace-crashing PRIVATE LINKER:--wrap=mr_engine_submit,--wrap=mr_job_decode_record)
set_target_properties(millrace-crashing PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
