cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

if(SOURCE_DIR)
  add_subdirectory("${SOURCE_DIR}" tenport)
else()
  find_package(tenport REQUIRED)
endif()

add_executable(shared main.c run.c)
target_link_libraries(shared PRIVATE tenport::tenport)
if(WIN32)
  add_custom_command(TARGET shared POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_RUNTIME_DLLS:shared> $<TARGET_FILE_DIR:shared> COMMAND_EXPAND_LISTS)
endif()

if(TARGET tenport::static)
  add_executable(static main.c run.c)
  add_library(runtime SHARED run.c)
  add_executable(host main.c)
  target_link_libraries(static PRIVATE tenport::static)
  target_link_libraries(runtime PRIVATE tenport::static)
  target_link_libraries(host PRIVATE runtime tenport::static)
endif()
