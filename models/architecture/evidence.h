// Taking from a network's weights which variant of an architecture it is.
#ifndef LAYERTAP_MODELS_ARCHITECTURE_EVIDENCE_H_
#define LAYERTAP_MODELS_ARCHITECTURE_EVIDENCE_H_

#include <initializer_list>

#include "layertap/models/architecture/network.h"

namespace layertap::models {

enum class WeightSource {
  // They came with the config, and must have the head and the options that it describes.
  kWithConfig,
  // The user chose them. They may lack the head, or be of another variant.
  kSeparate,
};

// What a design asks of the weights in Design::Adapt, and where it says what it took from them.
class Evidence {
 public:
  // Changes only what the names and shapes show and no option says otherwise, and adds notes on it.
  static absl::Status Adapt(const Network& network, WeightSource source,
                            Architecture& architecture);

  bool Has(std::string_view name) const { return network.Find(name) != nullptr; }
  // The size of an axis, or 0 unless the weight exists, has this rank and is not empty.
  int64_t SizeOf(std::string_view name, size_t rank, int axis) const;
  // Whether the weights may decide what these options would.
  bool IsOpen(std::initializer_list<std::string_view> options) const;
  // Sets `option`, and returns whether that changed it.
  bool Take(bool& option, bool value, std::string_view what);
  void TakeChannels(std::string_view first_conv);

  const Network& network;
  WeightSource source;
  Architecture& architecture;
  // For the note "taken from the weights: ...".
  std::vector<std::string> taken;

 private:
  void TakeClasses(const WeightLayout& layout, int64_t& classes);
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ARCHITECTURE_EVIDENCE_H_
