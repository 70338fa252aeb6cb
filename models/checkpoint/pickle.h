// Reads a Python pickle as inert data. Nothing is imported, called or constructed: where Python
// would call a function, the result only records its name and arguments.
#ifndef LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_
#define LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap::models {

// The most opcodes in one pickle, which bounds time and memory. A tensor takes about 35.
inline constexpr int kMaxPickleSteps = 4'000'000;

struct PickleValue {
  enum class Kind {
    kOther,       // None, a float, bytes or an integer beyond 64 bits: nothing that weights need.
    kInteger,     // Also a bool.
    kString,      // `text`
    kSequence,    // A tuple, list or set of `items`.
    kDict,        // `items` holds a key, its value, the next key and so on.
    kGlobal,      // The class or function `text` of `module`.
    kCall,        // `module`.`text`, called with `items`.
    kPersistent,  // A reference to data outside the pickle, which `items` describes.
  };

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string_view module;
  std::string_view text;
  std::vector<const PickleValue*> items;
};

// Owns the values, which may refer to each other in cycles. Their text is a view of the input.
struct Pickle {
  Pickle() = default;
  Pickle(Pickle&&) noexcept = default;

  std::deque<PickleValue> values;
  const PickleValue* root = nullptr;
};

// Understands protocols 2 to 5. Fails at the first class or function that `allowed` rejects.
absl::StatusOr<Pickle> ParsePickle(std::string_view bytes,
                                   bool (*allowed)(std::string_view module, std::string_view name));

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_
