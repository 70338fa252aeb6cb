// A few texts with their tokens and features, all in memory.
#ifndef LAYERTAP_PICTURES_PASSAGES_H_
#define LAYERTAP_PICTURES_PASSAGES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/pictures/token_markup.h"
#include "layertap/pictures/view_options.h"

namespace layertap::pictures {

// A token counts once for each line that shows it.
inline constexpr int64_t kMaxShownTokens = int64_t{1} << 19;
// Of all texts together.
inline constexpr int64_t kMaxPassageBytes = int64_t{1} << 27;

struct Passages {
  struct Text {
    std::string path;
    std::string content;
    std::vector<Token> tokens;
    bool cut = false;
  };
  struct Tap {
    enum class Kind {
      kVector,
      kTokens,
      // Its one channel is the attention that a token receives, averaged over heads and queries.
      kAttention,
    };

    std::string name;
    Kind kind = Kind::kVector;
    int64_t channels = 0;
    // [texts, channels] for a vector, and otherwise [tokens of all texts, channels].
    std::vector<float> values;
  };

  std::vector<Text> texts;
  // Each text's first token, and then the number of all tokens.
  std::vector<int64_t> starts = {0};
  std::vector<Tap> taps;
  SkippedInputs skipped;
};

// `extractor` has a preprocessing of texts. It fails as MakePage does.
absl::StatusOr<Passages> MakePassages(const Model& extractor, const ViewOptions& options);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PASSAGES_H_
