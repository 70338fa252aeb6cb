#include "layertap/stream/text_extractor.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/graph/sizes.h"
#include "layertap/stream/in_memory.h"

namespace layertap {

absl::StatusOr<TextExtractor> TextExtractor::Create(const Model& model,
                                                    const ExecutorOptions& options) try {
  if (!model.text_preprocessing())
    return FailedPrecondition("the model has no tokenizer, so it cannot take texts");
  LAYERTAP_ASSIGN_OR_RETURN(
      FeatureStream stream,
      FeatureStream::Start(model, {MakeRecipe(*model.text_preprocessing(), {})}, options));
  LAYERTAP_RETURN_IF_ERROR(stream.columns().status());
  return TextExtractor(std::make_shared<const FeatureStream>(std::move(stream)));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<TextFeatures> TextExtractor::Run(const std::vector<std::string>& texts,
                                                const std::stop_token& stop) const try {
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  LAYERTAP_ASSIGN_OR_RETURN(
      MemoryFeatures found,
      RunOnTexts(*stream_, views, {.output_device = executor().output_device(), .stop = stop}));
  TextFeatures result = {std::move(found.features), std::move(found.ragged)};
  for (const ItemSize& size : found.sizes) {
    result.tokens.push_back(size.tokens);
    result.cut.push_back(size.cut);
  }
  return result;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<TensorMap> TextExtractor::Tokenize(const std::vector<std::string>& texts) const try {
  const Model model = executor().model();
  const Port input = model.inputs()[0];
  const std::vector<SizeRange> ranges = SizeRanges(model);
  const int64_t step = ranges.empty() ? 1 : ranges[0].multiple;
  int64_t width = ranges.empty() ? input.type.dims[1].size : ranges[0].least;
  std::vector<Tensor> rows;
  for (const std::string_view text : texts) {
    const absl::StatusOr<PreparedItem> item = stream_->recipes()[0]->PrepareAtOwnSize(text, false);
    LAYERTAP_RETURN_IF_ERROR(WithContext(item.status(), "text ", rows.size()));
    width = std::max(width, (rows.emplace_back(item->row).size() + step - 1) / step * step);
  }
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer ids,
                            TensorBuffer::Allocate(DType::kI32, {std::ssize(rows), width}));
  int32_t* to = ids.data<int32_t>();
  for (const Tensor& row : rows)
    to = std::fill_n(std::ranges::copy(row.values<int32_t>(), to).out, width - row.size(),
                     kPaddingId);
  return TensorMap{{input.name, std::move(ids).Freeze()}};
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

const Executor& TextExtractor::executor() const { return stream_->executor(); }

}  // namespace layertap
