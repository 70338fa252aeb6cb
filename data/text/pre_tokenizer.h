// The second stage of a tokenizer, which splits a text into words.
#ifndef LAYERTAP_DATA_TEXT_PRE_TOKENIZER_H_
#define LAYERTAP_DATA_TEXT_PRE_TOKENIZER_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "layertap/data/text/aligned_text.h"
#include "layertap/data/text/document.h"

namespace layertap::text {

// What ByteLevel writes for a space.
inline constexpr char32_t kByteLevelSpace = U'Ġ';

using OnWord = absl::FunctionRef<absl::Status(TextView)>;

class PreTokenizer {
 public:
  explicit PreTokenizer(const Setting& setting);

  // Gives each word in turn, until that fails. None is empty.
  absl::Status Split(TextView text, OnWord on_word) const { return SplitFrom(0, text, on_word); }
  // As Pattern::is_local.
  bool is_local() const { return local_; }

 private:
  // Gets a text that is not empty.
  using Step = std::function<absl::Status(TextView, OnWord)>;

  void Add(const Setting& setting);
  void AddByteLevel(const Setting& setting);
  void AddMetaspace(const Setting& setting);
  absl::Status SplitFrom(size_t step, TextView text, OnWord on_word) const;

  std::vector<Step> steps_;
  bool local_ = true;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_PRE_TOKENIZER_H_
