find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

tandem_module(monitor USES comm HEADERS monitor.h SOURCES monitor.cpp summary.cpp tensorboard.cpp)
target_link_libraries(tandem_monitor PRIVATE nlohmann_json::nlohmann_json Threads::Threads)

# It runs once, and its library takes long to optimise.
set_source_files_properties(summary.cpp PROPERTIES COMPILE_OPTIONS -O0)
