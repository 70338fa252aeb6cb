// Each line of the input is a tap, or after "<" a value to cut at.
#include <cstdlib>

#include "absl/strings/str_split.h"
#include "layertap/extract/extract.h"
#include "layertap/runtime/passes.h"
#include "layertap/tests/support/small_models.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const layertap::Model model = layertap::testing::SmallVit();
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::vector<std::string> taps;
  layertap::ExtractOptions options;
  for (const std::string_view line : absl::StrSplit(text, absl::MaxSplits('\n', 4))) {
    if (line.starts_with('<')) {
      options.inputs.emplace_back(line.substr(1));
    } else {
      taps.emplace_back(line);
    }
  }
  layertap::MatchNodes(model, text).IgnoreError();
  const auto extractor = layertap::Extract(model, taps, options);
  if (extractor.ok() && !layertap::Lower(extractor->graph(), true).ok()) std::abort();
  return 0;
}
