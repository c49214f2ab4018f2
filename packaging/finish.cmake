# CPack runs this once a package's files are in place, before it packs them. The .deb names the packages of its
# libraries, and the tarball carries them: `cpack -D CPACK_MILLRACE_LIBRDKAFKA=FOLDER` gives it the librdkafka
# from scripts/librdkafka in place of the distribution's.
set(prefix "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(libraries python3 "${CMAKE_CURRENT_LIST_DIR}/libraries.py" "${prefix}" "--sysroot=${CPACK_MILLRACE_SYSROOT}"
    --triplet=${CPACK_MILLRACE_TRIPLET})

execute_process(COMMAND gzip -9 --no-name "${prefix}/share/man/man1/millrace.1" COMMAND_ERROR_IS_FATAL ANY)
if(CPACK_GENERATOR STREQUAL DEB)
  # Debian's zsh reads site-functions only under /usr/local.
  file(RENAME "${prefix}/share/zsh/site-functions" "${prefix}/share/zsh/vendor-completions")
  execute_process(COMMAND ${libraries} depends OUTPUT_VARIABLE depends OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, ${depends}")
else()
  if(CPACK_MILLRACE_LIBRDKAFKA)
    file(COPY "${CPACK_MILLRACE_LIBRDKAFKA}/" DESTINATION "${prefix}")
  endif()
  execute_process(COMMAND ${libraries} carry COMMAND_ERROR_IS_FATAL ANY)
endif()
