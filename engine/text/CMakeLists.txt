set(jinja
  access.c builtin_functions.c builtin_lists.c builtin_strings.c builtin_values.c builtins.c eval_expression.c
  eval_statement.c lexer.c loop.c operators.c parse_expression.c parse_statement.c print.c run.c scope.c sort.c
  text.c value.c)
list(TRANSFORM jinja PREPEND jinja/)

add_library(mr_text STATIC bpe.c chat.c specials.c splitter.c tokenizer.c unicode.c vocab.c ${jinja})
target_link_libraries(mr_text PUBLIC mr_base PRIVATE PkgConfig::pcre2)
