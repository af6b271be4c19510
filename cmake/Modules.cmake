# Each folder of the library is a module with an include root of its own, so a module can include only the
# modules that it names: the link graph enforces the layers.

# Makes each PATH, a file or a folder of this project, reachable from TARGET as <tandem/PATH>.
function(tandem_include_root target scope first_path)
  get_filename_component(name ${first_path} NAME)
  set(root ${PROJECT_BINARY_DIR}/include/${name})

  foreach(path ${first_path} ${ARGN})
    file(RELATIVE_PATH link ${PROJECT_SOURCE_DIR} ${path})
    get_filename_component(folder ${root}/tandem/${link} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${path} ${root}/tandem/${link} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

# A unity build, since most of a short file's time goes into the headers and templates that all files share. So
# names in anonymous namespaces must differ within TARGET. A file with options of its own is compiled apart.
function(tandem_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TANDEM_UNITY} UNITY_BUILD_BATCH_SIZE 0
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

  # GCC takes every file of a unity build for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# tandem_module(NAME USES other_module... [HEADERS file...] SOURCES file...) adds the current folder to libtandem,
# through the object library tandem_NAME. Link that PRIVATE to whatever else the module needs. HEADERS are the
# module's files in the folder above.
function(tandem_module name)
  cmake_parse_arguments(MODULE "" "" "USES;HEADERS;SOURCES" ${ARGN})
  get_filename_component(parent ${CMAKE_CURRENT_SOURCE_DIR} DIRECTORY)
  list(TRANSFORM MODULE_HEADERS PREPEND ${parent}/)
  list(TRANSFORM MODULE_USES PREPEND tandem_)

  add_library(tandem_${name} OBJECT ${MODULE_SOURCES})
  set_target_properties(tandem_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  tandem_unite(tandem_${name})
  target_compile_definitions(tandem_${name} PRIVATE TANDEM_IN_LIBRARY)
  target_compile_options(tandem_${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition;-ftls-model=initial-exec>")
  target_link_libraries(tandem_${name} PUBLIC ${MODULE_USES})
  tandem_include_root(tandem_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${MODULE_HEADERS})

  target_link_libraries(tandem PRIVATE $<BUILD_INTERFACE:tandem_${name}>)
endfunction()
