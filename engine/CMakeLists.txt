# The request types stand alone, so that schemas/ needs no engine.
add_library(mr_request STATIC request.c)
target_link_libraries(mr_request PUBLIC mr_base)

# So does the text side, so that it can be used with no weights.
add_library(mr_prompter STATIC prompter.c)
target_link_libraries(mr_prompter PUBLIC mr_model mr_request mr_text)

add_library(mr_engine STATIC)
mr_sources(mr_engine EXCEPT model/ text/ prompter.c request.c)
target_link_libraries(mr_engine PUBLIC mr_kernels mr_model mr_prompter mr_request)
