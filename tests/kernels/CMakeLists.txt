file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tandem_test_program(kernel_tests ${sources})
tandem_cpu_test(kernels.cpu COMMAND kernel_tests --device=cpu)

# The simulator is slow, so each file is a test of its own there.
list(FILTER sources INCLUDE REGEX "_test.cpp$")
foreach(source ${sources})
  string(REGEX REPLACE ".*/(.*)_test.cpp" "\\1" family ${source})
  tandem_cuda_test(kernels.${family}.cuda COMMAND kernel_tests --device=cuda --source-file=*/${family}_test.cpp)
endforeach()
