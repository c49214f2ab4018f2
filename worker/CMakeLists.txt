# The loop stands alone, so that the simulation needs no engine.
file(GLOB batches CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} batches/*.c)
set(loop answer.c flight.c headers.c meter.c name.c notes.c outbox.c policy.c positions.c runner.c suspects.c
         worker.c ${batches})
add_library(mr_worker_loop STATIC ${loop})
target_link_libraries(mr_worker_loop PUBLIC mr_consumer mr_producer mr_schemas PkgConfig::jansson)

add_library(mr_worker STATIC)
mr_sources(mr_worker EXCEPT ${loop})
target_link_libraries(mr_worker PUBLIC mr_worker_loop mr_engine PRIVATE PkgConfig::crypto)
