tandem_module(parallel USES comm autograd nn optim HEADERS averaged_buffers.h gradient_sync.h pipeline.h sharded_table.h SOURCES
  averaged_buffers.cpp
  checksum.cpp
  gather_rows.cpp
  gradient_sync.cpp
  pipeline/chain.cpp
  pipeline/pipeline.cpp
  pipeline/schedule.cpp
  sync/buckets.cpp
  sync/non_finite.cpp
  sync/placements.cpp
  sync/reducer.cpp
  sync/replicas.cpp
  sync/sharded_parameters.cpp
  sync/sync_state.cpp
  sync/table_exchange.cpp
  sync/weighted_step.cpp
  tables/sharded_table.cpp)
