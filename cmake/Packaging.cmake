include(GNUInstallDirs)

install(TARGETS lsxpu)
install(FILES man/lsxpu.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completions/lsxpu.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME lsxpu)
install(FILES completions/lsxpu.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Under /usr, Debian's zsh looks only in vendor-completions, and other systems in site-functions.
install(FILES completions/_lsxpu DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES completions/_lsxpu DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(DIRECTORY proto/ DESTINATION ${CMAKE_INSTALL_DATADIR}/lsxpu/proto
  FILES_MATCHING PATTERN *.proto PATTERN internal EXCLUDE)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The lsxpu maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Lists CPUs and NVIDIA and AMD GPUs as text, JSON or protobuf, and gates CI jobs on them.")
set(CPACK_PACKAGE_FILE_NAME lsxpu-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS pci.ids)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
