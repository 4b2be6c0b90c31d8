# Run on every build, with SOURCE, OUTPUT and VERSION. The output changes only with the commit.
if(EXISTS ${SOURCE}/.git)
  execute_process(
    COMMAND git describe --always --dirty --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${SOURCE}
    OUTPUT_VARIABLE COMMIT
    OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_QUIET)
endif()
configure_file(${SOURCE}/cli/version.cc.in ${OUTPUT} @ONLY)
