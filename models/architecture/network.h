// Finding the places in a checkpoint where an architecture's weights lie.
#ifndef LAYERTAP_MODELS_ARCHITECTURE_NETWORK_H_
#define LAYERTAP_MODELS_ARCHITECTURE_NETWORK_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/weights.h"
#include "layertap/models/architecture/architecture.h"
#include "layertap/models/checkpoint/contents.h"

namespace layertap::models {

// A checkpoint's tensors by their whole keys, such as "teacher.backbone.norm.bias", without the
// parts that PyTorch's wrappers put inside a network's names. Two tensors may have one such key.
using KeyedTensors = std::multimap<std::string, const StoredTensor*, std::less<>>;

KeyedTensors KeyTensors(const Contents& contents, const Architecture& architecture);

// The tensors under one prefix, by the architecture's names for them. Its arguments must outlive
// it.
class Network {
 public:
  Network(const KeyedTensors& tensors, const Architecture& architecture, std::string prefix)
      : tensors_(&tensors), architecture_(&architecture), prefix_(std::move(prefix)) {}

  // "teacher.backbone.", or "" at the top of the file.
  const std::string& prefix() const { return prefix_; }
  // What --weights-key takes for it: "teacher.backbone", or "." at the top of the file.
  std::string label() const;

  // The weight `name` under any of its spellings, or null.
  const StoredTensor* Find(std::string_view name) const;
  // All tensors under the prefix, each with the rest of its key.
  std::vector<std::pair<std::string_view, const StoredTensor*>> Members() const;

 private:
  const KeyedTensors* tensors_;
  const Architecture* architecture_;
  std::string prefix_;
};

// The networks that have at least half of the names in `parameters`, those with the most first. If
// there are none, the one that comes closest. `key` narrows them down as --weights-key says, and
// without it, an architecture of timm takes the EMA weights that timm would.
absl::StatusOr<std::vector<Network>> FindNetworks(const Contents& contents,
                                                  const KeyedTensors& tensors,
                                                  const Architecture& architecture,
                                                  const std::vector<Parameter>& parameters,
                                                  std::string_view key);

// "'student', 'teacher'"
std::string ListLabels(const std::vector<Network>& networks);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ARCHITECTURE_NETWORK_H_
