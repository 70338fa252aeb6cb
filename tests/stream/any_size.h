// Small models of any size, and items for them.
#ifndef LAYERTAP_TESTS_STREAM_ANY_SIZE_H_
#define LAYERTAP_TESTS_STREAM_ANY_SIZE_H_

#include <atomic>
#include <string>
#include <vector>

#include "layertap/stream/feature_stream.h"

namespace layertap::testing {

inline constexpr int kLongestText = 70;

// A block of attention over `tokens` ids below 7, which leaves padding out. Its outputs are "mean"
// [8], "states" [tokens, 8], "scores" [tokens, tokens] and "flat" [8 × tokens], channel by channel.
// Its tokenizer knows the words "a" to "f" as 1 to 6, and adds no token.
Model Encoder(int64_t tokens, const std::vector<std::string>& taps);
Model AnyEncoder(const std::vector<std::string>& taps);

// A convolution with stride 2, and positions that are resized. Its outputs are "mean" [4] and
// "map".
Model Convolver(int64_t height, int64_t width);
// It keeps pictures at their own size, in steps of 2 from 4 to 40.
Model AnyConvolver();

// Rows of ids with 1 to `longest` tokens.
std::vector<Tensor> RandomTexts(int count, int longest);

// What the interpreter gives for one row of the input, without the batch axis.
TensorMap ExpectedRow(const Model& model, const Tensor& row);

class TensorReader final : public Reader {
 public:
  explicit TensorReader(std::vector<Tensor> items) : items_(std::move(items)) {}

  int64_t size() const override { return std::ssize(items_); }
  std::string NameOf(int64_t item) const override { return std::to_string(item); }
  Fetch Start(int64_t item) override {
    ++started_;
    return [content = items_[item]] { return std::vector<Content>{content}; };
  }
  int64_t started() const { return started_; }

 private:
  const std::vector<Tensor> items_;
  std::atomic<int64_t> started_ = 0;
};

// Each item's values in all columns, without a batch axis, or why it has none.
std::vector<absl::StatusOr<TensorMap>> RunAll(const FeatureStream& stream,
                                              const std::vector<Tensor>& items);

FeatureStream ArrayStream(const Model& model, const ExecutorOptions& options);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_STREAM_ANY_SIZE_H_
