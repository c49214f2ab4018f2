# The loop stands alone, so that the simulation needs no engine.
set(loop answer.c headers.c meter.c outbox.c worker.c)
add_library(mr_worker_loop STATIC ${loop})
target_link_libraries(mr_worker_loop PUBLIC mr_consumer mr_producer mr_schemas)

add_library(mr_worker STATIC)
mr_sources(mr_worker EXCEPT ${loop})
target_link_libraries(mr_worker PUBLIC mr_worker_loop mr_engine PRIVATE PkgConfig::jansson)
