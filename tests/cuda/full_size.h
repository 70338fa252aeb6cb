// Models of 224 px with seeded weights, as a job runs them: from uint8 pixels to the embedding.
#ifndef LAYERTAP_TESTS_CUDA_FULL_SIZE_H_
#define LAYERTAP_TESTS_CUDA_FULL_SIZE_H_

#include "layertap/graph/model.h"

namespace layertap::testing {

Model ResNet50();
Model VitB16();

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_CUDA_FULL_SIZE_H_
