add_library(mr_base STATIC alloc.c buf.c clock.c error.c file.c hash.c host.c http.c log.c pool.c progress.c queue.c suggest.c utf8.c)
target_link_libraries(mr_base PUBLIC Threads::Threads PkgConfig::utf8proc PkgConfig::xxhash m)
target_link_libraries(mr_base PRIVATE PkgConfig::curl)
