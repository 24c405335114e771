# For FetchContent and add_subdirectory: runs Cargo, and gives the targets that find_package(tenport) gives.
cmake_minimum_required(VERSION 3.18)
file(STRINGS Cargo.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tenport VERSION ${version} LANGUAGES C)

find_program(TENPORT_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
set(TENPORT_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds Tenport")
set(cross_target "")
if(CMAKE_CROSSCOMPILING)
  set(cross_target "${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu")
endif()
set(TENPORT_RUST_TARGET "${cross_target}" CACHE STRING "Rust's name of the target, or empty for this machine")
set(for_target "")
if(TENPORT_RUST_TARGET)
  set(for_target --target ${TENPORT_RUST_TARGET} --config "target.${TENPORT_RUST_TARGET}.linker=\"${CMAKE_C_COMPILER}\"")
endif()

option(TENPORT_CONVERT "Whatever copies, converts or compares elements. The other three need it" ON)
option(TENPORT_DEVICES "Device contexts, transfers, and reading and writing CUDA memory" ON)
option(TENPORT_FILES "Checkpoints, ttnn's files and dumps. The diff needs it" ON)
option(TENPORT_DIFF "The diff of two runs" ON)
# Cargo would bring a feature back for another that needs it.
set(features default)
if(NOT TENPORT_CONVERT)
  set(features "")
elseif(NOT (TENPORT_DEVICES AND TENPORT_FILES AND TENPORT_DIFF))
  set(features convert)
  if(TENPORT_DEVICES)
    string(APPEND features ,devices)
  endif()
  if(TENPORT_FILES)
    string(APPEND features ,files)
  endif()
  if(TENPORT_FILES AND TENPORT_DIFF)
    string(APPEND features ,diff)
  endif()
endif()

set(built "${TENPORT_CARGO_TARGET_DIR}/${TENPORT_RUST_TARGET}/release")
set(shared "${CMAKE_CURRENT_BINARY_DIR}/libtenport.so.1")
set(archive "${CMAKE_CURRENT_BINARY_DIR}/unsealed.a")
set(static "${CMAKE_CURRENT_BINARY_DIR}/libtenport.a")

# Cargo knows what is out of date, so it is asked at every build.
add_custom_target(tenport_cargo
  COMMAND "${TENPORT_CARGO}" build --release --lib --locked --target-dir "${TENPORT_CARGO_TARGET_DIR}" ${for_target}
    --no-default-features --features=${features}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libtenport.so" "${shared}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libtenport.a" "${archive}"
  BYPRODUCTS "${shared}" "${archive}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

set(packaging "${CMAKE_CURRENT_SOURCE_DIR}/tools/packaging")
set(compiler "${CMAKE_C_COMPILER}")
if(CMAKE_C_COMPILER_TARGET)
  string(APPEND compiler " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
endif()
add_custom_command(OUTPUT "${static}"
  COMMAND "${CMAKE_COMMAND}" -E env "CC=${compiler}" "READELF=${CMAKE_READELF}" "OBJCOPY=${CMAKE_OBJCOPY}" "AR=${CMAKE_AR}"
    sh "${packaging}/seal-archive" "${archive}" "${static}"
  DEPENDS "${archive}" "${packaging}/seal-archive"
  VERBATIM)
add_custom_target(tenport_seal DEPENDS "${static}")
add_dependencies(tenport_seal tenport_cargo)

add_library(tenport::tenport SHARED IMPORTED GLOBAL)
set_target_properties(tenport::tenport PROPERTIES IMPORTED_LOCATION "${shared}" IMPORTED_SONAME libtenport.so.1)
add_dependencies(tenport::tenport tenport_cargo)

file(STRINGS "${packaging}/static-flags" static_flags)
separate_arguments(static_flags)
add_library(tenport::static STATIC IMPORTED GLOBAL)
set_target_properties(tenport::static PROPERTIES IMPORTED_LOCATION "${static}" INTERFACE_LINK_LIBRARIES "${static_flags}")
add_dependencies(tenport::static tenport_seal)

foreach(target tenport::tenport tenport::static)
  target_include_directories(${target} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
endforeach()
