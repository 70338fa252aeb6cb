// cuDNN's descriptors, and what may be set in them.
#ifndef LAYERTAP_TESTS_CUDA_SIM_CUDNN_DESCRIPTOR_H_
#define LAYERTAP_TESTS_CUDA_SIM_CUDNN_DESCRIPTOR_H_

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace layertap::sim::cudnn {

using Name = cudnnBackendAttributeName_t;

struct Rule {
  cudnnBackendDescriptorType_t owner;
  cudnnBackendAttributeType_t type;
  std::vector<Name> names;
};

// All that may be set. It must be, unless IsOptional.
const std::vector<Rule>& Rules();
bool IsOptional(Name name);

// In the order in which they are offered. A caller has to pass over the first three.
enum class Engine { kReducedPrecision, kUnbuildable, kRefusesToRun, kTensorCore, kPlain, kFastest };

struct Descriptor {
  template <typename T>
  T Get(Name name, size_t index = 0) const {
    T value;
    std::memcpy(static_cast<void*>(&value), &values.at(name).at(index), sizeof(T));
    return value;
  }
  const Descriptor& Link(Name name, size_t index = 0) const {
    return *Get<const Descriptor*>(name, index);
  }

  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  // Each element in the first bytes of a word.
  std::map<Name, std::vector<uint64_t>> values;
  // Of an engine or its configuration.
  const Descriptor* graph = nullptr;
  Engine engine = Engine::kPlain;
};

// Records a violation.
cudnnStatus_t Refuse(const std::string& what);

}  // namespace layertap::sim::cudnn

#endif  // LAYERTAP_TESTS_CUDA_SIM_CUDNN_DESCRIPTOR_H_
