find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tandem_module(data USES core SOURCES ${sources})

target_include_directories(tandem_data SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(tandem_data PRIVATE ${UTF8PROC_LIBRARY} ZLIB::ZLIB)
tandem_use_vector_instructions(tandem_data)
