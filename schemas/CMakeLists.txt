# Before changing the fields of a released schema, copy it to released/NAME-N.avsc and add that to the end
# of this list: records that were written with it then stay readable.
set(schemas job.avsc result.avsc dead_letter.avsc metric.avsc)

set(texts "")
foreach(schema ${schemas})
  file(READ ${schema} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND texts "    \"${escaped}\",\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})
file(CONFIGURE OUTPUT avsc.c @ONLY
     CONTENT "#include \"schemas/avsc.h\"\n\nconst char *const mr_avsc_texts[] = {\n@texts@    0,\n};\n")

add_library(mr_schemas STATIC ${CMAKE_CURRENT_BINARY_DIR}/avsc.c)
mr_sources(mr_schemas)
target_link_libraries(mr_schemas PUBLIC mr_request PRIVATE PkgConfig::avro PkgConfig::crypto PkgConfig::jansson
                      PkgConfig::snappy PkgConfig::zlib)
