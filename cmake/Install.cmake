# What `cmake --install` writes: the library, its public headers, and a package for find_package(Tandem).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The CUDA runtime is seldom on the loader's own path.
set_target_properties(tandem PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tandem EXPORT tandem INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(FILES tandem.h cuda.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tandem)
foreach(module core core/detail autograd autograd/detail nn optim data distributed)
  file(GLOB headers CONFIGURE_DEPENDS ${module}/*.h ${module}/*.cuh)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tandem/${module})
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tandem)
install(EXPORT tandem NAMESPACE tandem:: FILE TandemTargets.cmake DESTINATION ${package_folder})

configure_file(cmake/TandemConfig.cmake.in TandemConfig.cmake @ONLY)
write_basic_package_version_file(TandemConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TandemConfig.cmake ${PROJECT_BINARY_DIR}/TandemConfigVersion.cmake cmake/Cuda20.cmake
  DESTINATION ${package_folder})
