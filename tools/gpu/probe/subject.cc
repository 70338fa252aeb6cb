#include "layertap/tools/gpu/probe/subject.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/models/load.h"
#include "layertap/parallel/self_check.h"

namespace layertap::probe {

absl::StatusOr<Subject> Subject::Load(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModel(arguments.model));
  LAYERTAP_ASSIGN_OR_RETURN(const ImagePort port, FindImagePort(model));
  LAYERTAP_ASSIGN_OR_RETURN(model, Extract(model, {"embedding=@embedding"}));
  LAYERTAP_ASSIGN_OR_RETURN(model, WithPixelInput(model));
  LAYERTAP_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(arguments.pixels, 1 << 30));
  const int64_t count = std::max<int64_t>(std::ssize(bytes) / port.height / port.width / 3, 1);
  LAYERTAP_ASSIGN_OR_RETURN(Tensor pictures,
                            Tensor::FromBytes(DType::kU8, {count, port.height, port.width, 3},
                                              std::as_bytes(std::span(bytes))));
  return Subject{std::move(model), std::move(pictures)};
}

absl::StatusOr<Tensor> Subject::Batch(int64_t rows) const {
  Shape shape = pictures.shape();
  shape[0] = rows;
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer batch, TensorBuffer::Allocate(DType::kU8, shape));
  for (std::span<std::byte> rest = batch.bytes(); !rest.empty();) {
    const size_t bytes = std::min(rest.size(), pictures.bytes().size());
    std::ranges::copy(pictures.bytes().first(bytes), rest.begin());
    rest = rest.subspan(bytes);
  }
  return std::move(batch).Freeze();
}

absl::StatusOr<std::vector<float>> Subject::Expected() const {
  LAYERTAP_ASSIGN_OR_RETURN(const Executor cpu, Executor::Create(model, {.devices = "cpu"}));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap outputs, cpu.Run({{"pixels", pictures}}));
  return outputs.begin()->second.ToFloats();
}

std::vector<double> Subject::RowErrors(std::span<const float> actual,
                                       std::span<const float> expected) const {
  const size_t width = expected.size() / picture_count();
  std::vector<double> errors;
  for (size_t start = 0; start < actual.size(); start += width) {
    errors.push_back(
        ErrorOf(actual.subspan(start, width), expected.subspan(start % expected.size(), width)));
  }
  return errors;
}

double ErrorOf(std::span<const float> actual, std::span<const float> expected) {
  const double error = RelativeError(actual, expected);
  return std::isnan(error) ? INFINITY : error;
}

absl::Status CheckError(double error, Precision precision) {
  if (error <= ModelTolerance(precision)) return absl::OkStatus();
  return DataLoss("the relative error is ", error, ", where ", ModelTolerance(precision),
                  " is allowed");
}

}  // namespace layertap::probe
