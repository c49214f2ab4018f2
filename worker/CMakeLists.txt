# The loop stands alone, so that the simulation needs no engine.
add_library(mr_worker_loop STATIC answer.c headers.c meter.c outbox.c worker.c)
target_link_libraries(mr_worker_loop PUBLIC mr_consumer mr_producer mr_schemas)

add_library(mr_worker STATIC
  admin.c cluster.c collector.c feed.c lines.c local.c manifest.c name.c order.c output.c results.c service.c
  settings.c submit.c waker.c)
target_link_libraries(mr_worker PUBLIC mr_worker_loop mr_engine PRIVATE PkgConfig::jansson)
