file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tandem_module(autograd USES core SOURCES ${sources})
