// The input is a tokenizer.json, and after its first line end a text.
#include <algorithm>
#include <cstdlib>
#include <string>

#include "layertap/data/text/document.h"
#include "layertap/data/text/tokenizer.h"
#include "layertap/data/text/unicode.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using layertap::Tokenizer;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view json = input.substr(0, input.find('\n'));
  const std::string_view text = input.substr(std::min(json.size() + 1, size));
  const auto tokenizer = Tokenizer::Parse(json);
  if (!tokenizer.ok()) return 0;

  // What the loader writes can be read again.
  const std::string written = layertap::text::WriteDocument(*layertap::text::ReadDocument(json));
  if (!layertap::text::ReadDocument(written).ok()) std::abort();

  const int32_t id_limit = tokenizer->id_limit();
  const auto check = [&](std::string_view bytes, const layertap::EncodeOptions& options) {
    const auto encoding = tokenizer->Encode(bytes, options);
    if (!encoding.ok()) return;
    const auto& [ids, spans, cut] = *encoding;
    if (ids.size() != spans.size() || std::ssize(ids) > options.max_tokens) std::abort();
    const int64_t characters = layertap::text::CountCharacters(bytes);
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto [start, end] = spans[i];
      if (ids[i] < 0 || ids[i] >= id_limit || start < 0 || end < start || end > characters)
        std::abort();
    }
  };
  check(text, {});
  // Long enough for only a part of it to be read.
  std::string repeated(text);
  while (!text.empty() && repeated.size() < 1000) repeated += text;
  check(repeated, {.max_tokens = 4, .keep_end = size % 2 == 0});
  return 0;
}
