# The request types stand alone, so that schemas/ needs no engine.
add_library(mr_request STATIC request.c)
target_link_libraries(mr_request PUBLIC mr_base)
