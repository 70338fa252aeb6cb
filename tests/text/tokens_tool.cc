// Encodes texts for the tests:
//
//   tokens_tool TOKENIZER_JSON
//   tokens_tool FOLDER MODEL_TYPE [lower]
//
// All numbers are i32. A request has max_tokens, keep_end, a length and that many bytes. An answer
// has a count, `cut`, the ids and the spans, or else -1, a length and a message. The first answer
// is the pad id, model_max_length and keep_end, with -1 for what is absent.
#include <array>
#include <cstdint>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/paths.h"
#include "layertap/models/libraries/tokenizer_files.h"

namespace layertap {
namespace {

template <typename T>
void Write(const std::vector<T>& values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

absl::StatusOr<Tokenizer> Load(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string json, ReadFile(arguments[0], INT64_MAX));
    Write<int32_t>({-1, -1, 0});
    return Tokenizer::Parse(json);
  }
  const auto find = [&](const std::string& name) -> absl::StatusOr<std::string> {
    std::string path = PathIn(arguments[0], name);
    if (Exists(path)) return path;
    return NotFound(name);
  };
  LAYERTAP_ASSIGN_OR_RETURN(const models::TokenizerFiles files,
                            models::ReadTokenizerFiles(find, {.model_type = arguments[1],
                                                              .lower_case = arguments.size() > 2}));
  Write<int32_t>({files.pad_id.value_or(-1), files.model_max_length.value_or(-1), files.keep_end});
  // As from an .ltap.
  return Tokenizer::Parse(*files.json);
}

absl::Status Run(const std::vector<std::string>& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Load(arguments));
  std::array<int32_t, 3> request{};
  while (std::cin.read(reinterpret_cast<char*>(request.data()), sizeof request)) {
    std::string text(request[2], '\0');
    std::cin.read(text.data(), request[2]);
    const absl::StatusOr<Encoding> encoding = tokenizer.Encode(text, {request[0], request[1] != 0});
    if (encoding.ok()) {
      Write<int32_t>({static_cast<int32_t>(encoding->ids.size()), encoding->cut});
      Write(encoding->ids);
      Write(encoding->spans);
    } else {
      Write<int32_t>({-1, static_cast<int32_t>(encoding.status().message().size())});
      std::cout << encoding.status().message();
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int count, char** arguments) {
  if (count < 2) return 2;
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  const absl::Status status = layertap::Run({arguments + 1, arguments + count});
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
