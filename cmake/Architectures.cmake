# Chooses CMAKE_CUDA_ARCHITECTURES, unless the user has: machine code for the GPUs of this machine, and the PTX of
# sm_80, which the simulator runs and the driver compiles for any later card.

if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  return()
endif()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE gpus ERROR_QUIET)
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)

string(REGEX MATCHALL "[0-9]+\\.[0-9]" gpus "${gpus}")
string(REGEX MATCHALL "[0-9]+" known "${known}")
list(TRANSFORM gpus REPLACE "\\." "")

set(architectures 80-virtual)
foreach(architecture ${known})
  if(architecture IN_LIST gpus)
    list(APPEND architectures ${architecture}-real)
  endif()
endforeach()

set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures")
message(STATUS "Tandem: compiling for ${architectures}. The preset all-gpus builds for every supported card")
