# Gives tenport::tenport, and tenport::static where the static library is installed.
# Every path is relative to this file, so the prefix can move.
get_filename_component(_tenport_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET tenport::tenport)
  add_library(tenport::tenport SHARED IMPORTED)
  set_target_properties(tenport::tenport PROPERTIES
    IMPORTED_LOCATION "${_tenport_prefix}/lib/libtenport.so.1"
    IMPORTED_SONAME libtenport.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_tenport_prefix}/include")
endif()

if(NOT TARGET tenport::static AND EXISTS "${_tenport_prefix}/lib/libtenport.a")
  add_library(tenport::static STATIC IMPORTED)
  set_target_properties(tenport::static PROPERTIES
    IMPORTED_LOCATION "${_tenport_prefix}/lib/libtenport.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_tenport_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")
endif()

unset(_tenport_prefix)
