add_library(mr_text STATIC bpe.c specials.c splitter.c tokenizer.c unicode.c vocab.c)
target_link_libraries(mr_text PUBLIC mr_base PRIVATE PkgConfig::pcre2)
