# What `cmake --install` and both packages hold. docs/install.md has the same as a table.
include(GNUInstallDirs)

# ---- The program and the library ----

# Both look first in lib/millrace, where the tarball and the image keep the libraries that they carry. Unlike a
# RUNPATH, an RPATH also serves what those libraries need in turn, so they can be copied unchanged.
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(millrace PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}/millrace")
set_target_properties(libmillrace PROPERTIES INSTALL_RPATH "$ORIGIN/millrace")
foreach(target millrace libmillrace)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  # CMake would otherwise keep room for it with empty entries, which mean the current folder.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()
install(TARGETS millrace libmillrace)
install(FILES lib/millrace.h TYPE INCLUDE)

file(RELATIVE_PATH pkgconfig_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(packaging/millrace.pc.in millrace.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/millrace.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# ---- What the program prints from its tables of flags ----

# mr_install_printed(PATH ARGUMENT...) installs the output of `millrace ARGUMENT...` as share/PATH. In a cross
# build, CMake runs it under the toolchain's emulator.
function(mr_install_printed path)
  get_filename_component(name ${path} NAME)
  get_filename_component(folder ${path} DIRECTORY)
  add_custom_command(OUTPUT printed/${name} COMMAND millrace ${ARGN} > printed/${name} DEPENDS millrace VERBATIM)
  target_sources(printed_files PRIVATE "${PROJECT_BINARY_DIR}/printed/${name}")
  install(FILES "${PROJECT_BINARY_DIR}/printed/${name}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${folder}")
endfunction()

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/printed")
add_custom_target(printed_files ALL)
mr_install_printed(man/man1/millrace.1 manual)
mr_install_printed(bash-completion/completions/millrace completion bash)
mr_install_printed(zsh/site-functions/_millrace completion zsh)
mr_install_printed(fish/vendor_completions.d/millrace.fish completion fish)

# ---- Files that are installed as they are ----

install(DIRECTORY schemas/ DESTINATION "${CMAKE_INSTALL_DATADIR}/millrace/schemas" FILES_MATCHING PATTERN *.avsc)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system
        FILES_MATCHING REGEX "\\.(service|slice|target|timer)$")
install(PROGRAMS deploy/systemd/millrace-generator DESTINATION lib/systemd/system-generators)
install(FILES deploy/systemd/worker.env DESTINATION "${CMAKE_INSTALL_DATADIR}/millrace")

# The manual, with all that it links to.
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY deploy docs examples TYPE DOC PATTERN __pycache__ EXCLUDE
        PATTERN ".*" EXCLUDE) # Compose reads secrets from deploy/.env
install(DIRECTORY schemas TYPE DOC FILES_MATCHING PATTERN *.avsc)
install(FILES lib/millrace.h DESTINATION "${CMAKE_INSTALL_DOCDIR}/lib")
