find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

tandem_module(monitor USES comm HEADERS monitor.h SOURCES division.cpp monitor.cpp summary.cpp tensorboard.cpp)
tandem_optimise_lightly(tandem_monitor)
target_link_libraries(tandem_monitor PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
