file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tandem_module(nn USES autograd SOURCES ${sources})
