#pragma once

// The whole public API.

#include <tandem/autograd/elementwise.h>
#include <tandem/autograd/image_ops.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/memory.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/profiler.h>
#include <tandem/core/random.h>
#include <tandem/core/safetensors.h>
#include <tandem/core/settings.h>
#include <tandem/core/tensor.h>
#include <tandem/core/tensorboard.h>
#include <tandem/data/corpus.h>
#include <tandem/data/loader.h>
#include <tandem/data/npy.h>
#include <tandem/data/text.h>
#include <tandem/data/transforms.h>
#include <tandem/data/vocabulary.h>
#include <tandem/distributed/averaged_buffers.h>
#include <tandem/distributed/captured_step.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/init.h>
#include <tandem/distributed/monitor.h>
#include <tandem/distributed/pipeline.h>
#include <tandem/nn/dropout.h>
#include <tandem/nn/image_layers.h>
#include <tandem/nn/layers.h>
#include <tandem/nn/losses.h>
#include <tandem/nn/module.h>
#include <tandem/optim/algorithms.h>
#include <tandem/optim/clip.h>
#include <tandem/optim/schedule.h>
