// What transformers' AutoTokenizer makes of a repository's tokenizer.json and the files beside it.
#ifndef LAYERTAP_MODELS_LIBRARIES_TOKENIZER_FILES_H_
#define LAYERTAP_MODELS_LIBRARIES_TOKENIZER_FILES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/text/tokenizer.h"

namespace layertap::models {

struct TokenizerFiles {
  // A tokenizer.json that by itself gives AutoTokenizer's ids: TextPreprocessing::tokenizer.
  std::shared_ptr<const std::string> json;
  // The same, parsed.
  Tokenizer tokenizer;
  // Absent if the files state none, or one that stands for no limit.
  std::optional<int> model_max_length;
  // Whether `truncation_side` is left.
  bool keep_end = false;
  std::optional<int32_t> pad_id;
  // Whether `padding_side` is left.
  bool pads_left = false;
};

struct TokenizerFilesOptions {
  // From config.json. They choose the class if tokenizer_config.json names none.
  std::string model_type;
  std::string tokenizer_class;
  // Lower-cases each text first, as sentence-transformers' `do_lower_case` does.
  bool lower_case = false;
};

// Gives the local path of a model's file with this name, or the code kNotFound.
using FindTokenizerFile = std::function<absl::StatusOr<std::string>(const std::string& name)>;

// It reads each file that `find` gives. Without a tokenizer.json, the code is kNotFound.
absl::StatusOr<TokenizerFiles> ReadTokenizerFiles(const FindTokenizerFile& find,
                                                  const TokenizerFilesOptions& options);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_TOKENIZER_FILES_H_
