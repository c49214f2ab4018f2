add_library(mr_text STATIC)
mr_sources(mr_text)
target_link_libraries(mr_text PUBLIC mr_base PRIVATE PkgConfig::jansson PkgConfig::pcre2)
