// Strings in, features out.
//
//   LAYERTAP_ASSIGN_OR_RETURN(Model whole, LoadModel("sentence-transformers/all-MiniLM-L6-v2"));
//   LAYERTAP_ASSIGN_OR_RETURN(Model model, Extract(whole, {"@embedding"}));
//   LAYERTAP_ASSIGN_OR_RETURN(TextExtractor extractor, TextExtractor::Create(model));
//   LAYERTAP_ASSIGN_OR_RETURN(TextFeatures result, extractor.Run({"One text.", "Another."}));
#ifndef LAYERTAP_STREAM_TEXT_EXTRACTOR_H_
#define LAYERTAP_STREAM_TEXT_EXTRACTOR_H_

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/parallel/executor.h"

namespace layertap {

class FeatureStream;

// Everything has a row or an element for each text, in order.
struct TextFeatures {
  // The taps that have one shape for all texts. A text without any token has zeros.
  TensorMap features;
  // The others, each text's at its own shape. If there are any, "token_ids" and "token_spans" are
  // here too: each token's id, and its start and end in the text, in code points.
  std::map<std::string, std::vector<Tensor>> ragged;
  std::vector<int> tokens;
  // Whether the text had more tokens than the model takes.
  std::vector<bool> cut;
};

// A model of texts on its devices. Copies share them, and any thread may call any method.
class TextExtractor {
 public:
  // Fails for a model that carries no tokenizer.
  static absl::StatusOr<TextExtractor> Create(const Model& model,
                                              const ExecutorOptions& options = {});

  // Takes any number of texts, and batches them by length. One that is not UTF-8 fails the call.
  absl::StatusOr<TextFeatures> Run(const std::vector<std::string>& texts,
                                   const std::stop_token& stop = {}) const;
  // The model's input for one batch, for an Executor: i32 [texts, tokens of the longest], in which
  // kPaddingId follows each shorter text.
  absl::StatusOr<TensorMap> Tokenize(const std::vector<std::string>& texts) const;

  const Executor& executor() const;

 private:
  explicit TextExtractor(std::shared_ptr<const FeatureStream> stream)
      : stream_(std::move(stream)) {}

  std::shared_ptr<const FeatureStream> stream_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_TEXT_EXTRACTOR_H_
