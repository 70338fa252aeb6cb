// The first stage of a tokenizer, which rewrites characters.
#ifndef LAYERTAP_DATA_TEXT_NORMALIZER_H_
#define LAYERTAP_DATA_TEXT_NORMALIZER_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/text/aligned_text.h"
#include "layertap/data/text/document.h"

namespace layertap::text {

class Normalizer {
 public:
  explicit Normalizer(const Setting& setting);

  // Fails if a step makes over 16 times as many bytes as `text` has, and 64 more.
  absl::StatusOr<AlignedText> Apply(TextView text) const;
  // As Pattern::is_local.
  bool is_local() const { return local_; }

 private:
  // Gets a text that is not empty. It may stop once `out` has more than `max_bytes`.
  using Step = std::function<absl::Status(TextView text, size_t max_bytes, AlignedText& out)>;

  void Add(const Setting& setting);
  void AddBert(const Setting& setting);
  void AddReplace(const Setting& setting);
  void AddCharacterMap(const Setting& setting);

  std::vector<Step> steps_;
  bool local_ = true;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_NORMALIZER_H_
