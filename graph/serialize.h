// Graphs to and from proto/graph.proto. Tensor data stays outside the message.
#ifndef LAYERTAP_GRAPH_SERIALIZE_H_
#define LAYERTAP_GRAPH_SERIALIZE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "layertap/graph/model.h"

namespace layertap {

namespace proto {
class Preprocessing;
class TextPreprocessing;
}  // namespace proto

// Raise it when an older release would misread a file. A new op or attribute needs no new version,
// since unknown fields are refused.
inline constexpr uint64_t kFormatVersion = 1;

struct TensorPlace {
  uint64_t offset;
  uint64_t checksum;
};

// `place` is called once for each identity, in graph order.
absl::StatusOr<std::string> SerializeGraph(
    const Graph& graph, const std::function<absl::StatusOr<TensorPlace>(const Tensor&)>& place);

// `find` is called once for each stored tensor, with a constant's name and a checked shape.
using TensorFinder =
    std::function<absl::StatusOr<Tensor>(const std::string&, DType, const Shape&, TensorPlace)>;
absl::StatusOr<Model> ParseModel(std::span<const std::byte> message, const TensorFinder& find);

void ToProto(const Preprocessing& preprocessing, proto::Preprocessing& message);
absl::StatusOr<Preprocessing> FromProto(const proto::Preprocessing& message);
void ToProto(const TextPreprocessing& preprocessing, proto::TextPreprocessing& message);
absl::StatusOr<TextPreprocessing> FromProto(const proto::TextPreprocessing& message);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_SERIALIZE_H_
