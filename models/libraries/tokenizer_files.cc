#include "layertap/models/libraries/tokenizer_files.h"

#include "layertap/core/errors.h"

namespace layertap::models {

absl::StatusOr<TokenizerFiles> ReadTokenizerFiles(const FindTokenizerFile&,
                                                  const TokenizerFilesOptions&) {
  return Unimplemented("tokenizers are not implemented");
}

}  // namespace layertap::models
