// Reads a Python pickle as inert data. Nothing is imported, called or constructed: where Python
// would call a function, the result only records its name and arguments.
#ifndef LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_
#define LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/bytes.h"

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
    kCall,        // What `module`.`text` gives for `arguments`. It may have `items` as a dict does.
    kPersistent,  // A reference to data outside the pickle, which `arguments` describes.
  };

  // One of `items`, or past their end a value of kOther.
  const PickleValue& operator[](size_t index) const;

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string_view module;
  std::string_view text;
  std::vector<const PickleValue*> items;
  const PickleValue* arguments = nullptr;
  // The attributes of a kCall, or null.
  const PickleValue* state = nullptr;
};

// Owns the values, which may refer to each other in cycles. Their text is a view of the input.
struct Pickle {
  Pickle() = default;
  Pickle(Pickle&&) noexcept = default;

  std::deque<PickleValue> values;
  const PickleValue* root = nullptr;
};

// Takes one pickle of protocol 2 to 5 from `input`.
absl::StatusOr<Pickle> ParsePickle(ByteReader& input);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_PICKLE_H_
