# Each folder is a module of its own, and names the public headers here that it implements.
foreach(module launch comm parallel checkpoint monitor)
  add_subdirectory(${module})
endforeach()

set(TANDEM_WITH_NCCL ${TANDEM_WITH_NCCL} PARENT_SCOPE)
