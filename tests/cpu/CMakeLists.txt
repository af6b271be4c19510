# What only the CPU back end has: threads, libraries for large GEMMs, and huge pages.
tandem_test_program(cpu_tests large_gemm_test.cpp memory_test.cpp threads_test.cpp)
tandem_cpu_test(cpu COMMAND cpu_tests)
