#include "layertap/models/architecture/evidence.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "layertap/core/text.h"

namespace layertap::models {

absl::Status Evidence::Adapt(const Network& network, WeightSource source,
                             Architecture& architecture) {
  Evidence evidence = {network, source, architecture};
  Design& design = architecture.EditDesign();
  absl::Status status = design.Adapt(evidence);
  evidence.TakeClasses(architecture.Layout(), design.classes);
  if (!evidence.taken.empty()) {
    architecture.notes.push_back("taken from the weights: " + absl::StrJoin(evidence.taken, ", "));
  }
  return status;
}

int64_t Evidence::SizeOf(std::string_view name, size_t rank, int axis) const {
  const StoredTensor* tensor = network.Find(name);
  const bool fits =
      tensor != nullptr && tensor->shape.size() == rank && ElementCount(tensor->shape) > 0;
  return fits ? tensor->shape[axis] : 0;
}

bool Evidence::IsOpen(std::initializer_list<std::string_view> options) const {
  const bool bound = source == WeightSource::kWithConfig;
  // transformers' configs leave nothing out.
  if (bound && architecture.library != Library::kTimm) return false;
  return std::ranges::none_of(options, [&](std::string_view option) {
    return architecture.stated.contains(option) ||
           (bound && architecture.configured.contains(option));
  });
}

bool Evidence::Take(bool& option, bool value, std::string_view what) {
  if (option == value) return false;
  option = value;
  taken.push_back(absl::StrCat(value ? "" : "no ", what));
  return true;
}

void Evidence::TakeChannels(std::string_view first_conv) {
  const int64_t count = SizeOf(absl::StrCat(first_conv, ".weight"), 4, 1);
  if (count == 0 || count == architecture.channels || !IsOpen({"in_chans", "num_channels"})) return;
  architecture.channels = count;
  taken.push_back(absl::StrCat(count, " input channel", count == 1 ? "" : "s"));
}

void Evidence::TakeClasses(const WeightLayout& layout, int64_t& classes) {
  if (layout.heads.empty() || architecture.stated.contains("num_classes")) return;
  const std::string_view head = layout.heads[0];
  const StoredTensor* weight = network.Find(absl::StrCat(head, ".weight"));
  if (weight != nullptr && weight->dtype.ok() && IsFloat(*weight->dtype) &&
      !weight->shape.empty() && (!layout.head_has_bias || Has(absl::StrCat(head, ".bias")))) {
    classes = std::max<int64_t>(1, weight->shape[0]);
  } else if (source == WeightSource::kSeparate && classes > 0) {
    classes = 0;
    architecture.notes.push_back(absl::StrCat("the weights have no ",
                                              weight != nullptr ? "plain linear layer " : "",
                                              Quote(head), ", so the model ends before it"));
  }
}

}  // namespace layertap::models
