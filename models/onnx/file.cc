#include "layertap/models/onnx/file.h"

#include <bit>
#include <climits>
#include <cstring>
#include <set>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/models/onnx/external_data.h"
#include "layertap/models/onnx/layertap_onnx.pb.h"
#include "layertap/models/onnx/order.h"

namespace layertap::onnx {
namespace {

namespace schema = onnx_schema;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int kMaxNesting = 32;
constexpr int kMaxParts = 1 << 21;

absl::Status Unparsable() {
  return DataLoss("it is not an ONNX file, or it is damaged or cut short");
}

// Two bytes in the file can be a message of hundreds in memory, so they are counted first.
absl::Status CountParts(CodedInputStream& in, const google::protobuf::Descriptor& type, int depth,
                        int& parts) {
  if (depth > kMaxNesting) return InvalidArgument("it nests more than ", kMaxNesting, " deep");
  while (const uint32_t tag = in.ReadTag()) {
    const bool delimited = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if ((delimited || field == nullptr) && ++parts > kMaxParts) {
      return InvalidArgument("it has more than ", kMaxParts, " parts");
    }
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) return Unparsable();
    if (!delimited || field == nullptr || field->message_type() == nullptr) {
      if (!Wire::SkipField(&in, tag)) return Unparsable();
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length)) return Unparsable();
    const CodedInputStream::Limit limit = in.PushLimit(length);
    LAYERTAP_RETURN_IF_ERROR(CountParts(in, *field->message_type(), depth + 1, parts));
    in.PopLimit(limit);
  }
  return absl::OkStatus();
}

absl::Status Parse(const std::string& path, schema::ModelProto& model) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  if (file->bytes().size() > INT_MAX) {
    return InvalidArgument("an ONNX file has at most 2 GiB: save the weights as external data");
  }
  const auto* data = reinterpret_cast<const uint8_t*>(file->bytes().data());
  const auto size = static_cast<int>(file->bytes().size());
  CodedInputStream in(data, size);
  int parts = 0;
  LAYERTAP_RETURN_IF_ERROR(CountParts(in, *schema::ModelProto::descriptor(), 0, parts));
  return model.ParseFromArray(data, size) && model.has_graph() ? absl::OkStatus() : Unparsable();
}

struct StringStorage final : Storage {
  std::string bytes;
};

// Numbers outside raw_data lie in a field of 32 or 64 bits, of which `dtype` takes the lowest.
template <typename Numbers>
std::string LowBytes(const Numbers& numbers, DType dtype) {
  const int64_t width = ByteSize(dtype);
  std::string bytes(numbers.size() * width, 0);
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return bytes;
}

std::string TakeBytes(schema::TensorProto& tensor, DType dtype) {
  if (tensor.has_raw_data()) return std::move(*tensor.mutable_raw_data());
  if (dtype == DType::kF32) return LowBytes(tensor.float_data(), dtype);
  if (dtype == DType::kF64) return LowBytes(tensor.double_data(), dtype);
  if (dtype == DType::kI64) return LowBytes(tensor.int64_data(), dtype);
  return LowBytes(tensor.int32_data(), dtype);
}

Declaration ReadDeclaration(const schema::ValueInfoProto& info) {
  const auto& type = info.type().tensor_type();
  Declaration declaration = {info.name(), ToDType(type.elem_type())};
  if (!type.has_shape()) return declaration;
  declaration.sizes.emplace();
  for (const auto& dim : type.shape().dim()) {
    declaration.sizes->push_back({std::max<int64_t>(dim.dim_value(), 0), dim.dim_param()});
  }
  return declaration;
}

bool IsDefaultDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

class Reader {
 public:
  explicit Reader(ExternalData external) : external_(std::move(external)) {}

  absl::StatusOr<Subgraph> ReadGraph(schema::GraphProto& source) {
    Subgraph graph;
    for (schema::TensorProto& stored : *source.mutable_initializer()) {
      Weight weight = {stored.name(), ReadTensor(stored), ToNarrowRange(stored.data_type())};
      if (!absl::IsUnimplemented(weight.tensor.status())) {
        LAYERTAP_RETURN_IF_ERROR(
            WithContext(weight.tensor.status(), "weight ", Quote(weight.name)));
      }
      graph.weights.push_back(std::move(weight));
    }
    for (const auto& sparse : source.sparse_initializer()) {
      graph.weights.push_back({sparse.values().name(), Unimplemented("it is sparse")});
    }
    std::set<std::string_view> weights;
    for (const Weight& weight : graph.weights) {
      LAYERTAP_RETURN_IF_ERROR(CheckName(weight.name));
      weights.insert(weight.name);
    }
    for (const auto& input : source.input()) {
      LAYERTAP_RETURN_IF_ERROR(CheckName(input.name()));
      if (!weights.contains(input.name())) graph.inputs.push_back(ReadDeclaration(input));
    }
    for (const auto& output : source.output()) graph.outputs.push_back(output.name());
    for (schema::NodeProto& node : *source.mutable_node()) {
      const absl::Status status = ReadOperation(node, graph.operations.emplace_back());
      if (!status.ok()) return WithContext(status, "node ", Quote(node.name()));
    }
    SortOperations(graph);
    return graph;
  }

 private:
  absl::StatusOr<Tensor> ReadTensor(schema::TensorProto& stored) {
    const std::optional<DType> dtype = ToDType(stored.data_type());
    const std::optional<importer::IntegerRange> range = ToNarrowRange(stored.data_type());
    if (!dtype && !range) {
      return Unimplemented("its type ", schema::TensorProto::DataType_Name(stored.data_type()),
                           " is not supported");
    }
    Shape shape(stored.dims().begin(), stored.dims().end());
    LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
    return dtype ? ReadElements(stored, *dtype, std::move(shape))
                 : ReadNarrow(stored, *range, std::move(shape));
  }

  // Those of fewer than 8 bits are packed, with the first in the lowest bits.
  absl::StatusOr<Tensor> ReadNarrow(schema::TensorProto& stored, importer::IntegerRange range,
                                    Shape shape) {
    const auto mask = static_cast<uint32_t>(range.high - range.low);
    const int bits = std::popcount(mask);
    const int64_t count = ElementCount(shape);
    // Only the width of these two types matters.
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor packed,
                              bits == 16 ? ReadElements(stored, DType::kF16, {count})
                                         : ReadElements(stored, DType::kU8, {(count * bits + 7) / 8}));
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer wide,
                              TensorBuffer::Allocate(DType::kI32, std::move(shape)));
    const std::span<const std::byte> bytes = packed.bytes();
    for (int64_t i = 0; i < count; ++i) {
      auto word = std::to_integer<uint32_t>(bytes[i * bits / 8]);
      if (bits == 16) word |= std::to_integer<uint32_t>(bytes[2 * i + 1]) << 8;
      const auto number = static_cast<int32_t>(word >> (i * bits % 8) & mask);
      wide.data<int32_t>()[i] = number > range.high ? number + 2 * range.low : number;
    }
    return std::move(wide).Freeze();
  }

  absl::StatusOr<Tensor> ReadElements(schema::TensorProto& stored, DType dtype, Shape shape) {
    if (stored.data_location() == schema::TensorProto::EXTERNAL) {
      std::map<std::string, std::string> entries;
      for (const auto& entry : stored.external_data()) entries[entry.key()] = entry.value();
      return external_.Map(entries, dtype, std::move(shape));
    }
    const auto storage = std::make_shared<StringStorage>();
    storage->bytes = TakeBytes(stored, dtype);
    return Tensor::View(dtype, std::move(shape), std::as_bytes(std::span(storage->bytes)), storage);
  }

  absl::StatusOr<Attribute> ReadAttribute(schema::AttributeProto& stored) {
    switch (stored.type()) {
      case schema::AttributeProto::INT:
        return Attribute(stored.i());
      case schema::AttributeProto::FLOAT:
        return Attribute(stored.f());
      case schema::AttributeProto::STRING:
        return Attribute(stored.s());
      case schema::AttributeProto::INTS:
        return Attribute(std::vector<int64_t>(stored.ints().begin(), stored.ints().end()));
      case schema::AttributeProto::FLOATS:
        return Attribute(std::vector<float>(stored.floats().begin(), stored.floats().end()));
      case schema::AttributeProto::STRINGS:
        return Attribute(
            std::vector<std::string>(stored.strings().begin(), stored.strings().end()));
      case schema::AttributeProto::TENSOR: {
        const std::optional<importer::IntegerRange> range = ToNarrowRange(stored.t().data_type());
        if (!range && !ToDType(stored.t().data_type())) return Attribute();
        LAYERTAP_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(*stored.mutable_t()));
        return range ? Attribute(NarrowTensor{tensor, *range}) : Attribute(std::move(tensor));
      }
      case schema::AttributeProto::GRAPH: {
        LAYERTAP_ASSIGN_OR_RETURN(Subgraph graph, ReadGraph(*stored.mutable_g()));
        return Attribute(std::make_shared<const Subgraph>(std::move(graph)));
      }
      default:
        return Attribute();
    }
  }

  absl::Status ReadOperation(schema::NodeProto& node, Operation& operation) {
    operation.name = node.name();
    operation.type = IsDefaultDomain(node.domain())
                         ? node.op_type()
                         : absl::StrCat(node.domain(), ".", node.op_type());
    operation.inputs.assign(node.input().begin(), node.input().end());
    operation.outputs.assign(node.output().begin(), node.output().end());
    for (const std::string& output : operation.outputs) {
      if (!output.empty()) LAYERTAP_RETURN_IF_ERROR(CheckName(output));
    }
    for (schema::AttributeProto& attribute : *node.mutable_attribute()) {
      LAYERTAP_ASSIGN_OR_RETURN(operation.attributes[attribute.name()], ReadAttribute(attribute));
    }
    for (const auto& entry : node.metadata_props()) {
      if (entry.key() == "pkg.torch.onnx.name_scopes") operation.name_scopes = entry.value();
      if (entry.key() == "pkg.torch.onnx.class_hierarchy") operation.classes = entry.value();
      if (entry.key() == "pkg.torch.onnx.stack_trace") operation.stack_trace = entry.value();
    }
    return absl::OkStatus();
  }

  ExternalData external_;
};

}  // namespace

std::optional<DType> ToDType(int64_t data_type) {
  using T = schema::TensorProto;
  constexpr std::pair<int64_t, DType> kTypes[] = {
      {T::FLOAT, DType::kF32},  {T::FLOAT16, DType::kF16}, {T::BFLOAT16, DType::kBF16},
      {T::DOUBLE, DType::kF64}, {T::UINT8, DType::kU8},    {T::INT32, DType::kI32},
      {T::INT64, DType::kI64},  {T::BOOL, DType::kBool}};
  for (const auto& [number, dtype] : kTypes) {
    if (number == data_type) return dtype;
  }
  return std::nullopt;
}

std::optional<importer::IntegerRange> ToNarrowRange(int64_t data_type) {
  using T = schema::TensorProto;
  // Older versions of the schema lack these names.
  constexpr int64_t kUint2 = 25;
  constexpr int64_t kInt2 = 26;
  constexpr std::pair<int64_t, importer::IntegerRange> kTypes[] = {{T::INT16, {-32768, 32767}},
                                                                   {T::UINT16, {0, 65535}},
                                                                   {T::INT8, {-128, 127}},
                                                                   {T::INT4, {-8, 7}},
                                                                   {T::UINT4, {0, 15}},
                                                                   {kInt2, {-2, 1}},
                                                                   {kUint2, {0, 3}}};
  for (const auto& [number, range] : kTypes) {
    if (number == data_type) return range;
  }
  return std::nullopt;
}

absl::StatusOr<File> ReadOnnxFile(const std::string& path, const ExternalData::Fetch& fetch) {
  // A message that ran out of memory is not safe to destroy, and an arena only frees its bytes.
  google::protobuf::Arena arena;
  schema::ModelProto& model = *google::protobuf::Arena::Create<schema::ModelProto>(&arena);
  LAYERTAP_RETURN_IF_ERROR(Parse(path, model));
  File file = {.from_pytorch = model.producer_name() == "pytorch"};
  for (const auto& opset : model.opset_import()) {
    if (IsDefaultDomain(opset.domain())) file.opset = opset.version();
  }
  if (file.opset < kOldestOpset || file.opset > kNewestOpset) {
    return Unimplemented("it has opset ", file.opset, ", and Layertap reads ", kOldestOpset, " to ",
                         kNewestOpset, ": convert it with onnx.version_converter");
  }
  LAYERTAP_ASSIGN_OR_RETURN(file.graph, Reader({path, fetch}).ReadGraph(*model.mutable_graph()));
  return file;
}

}  // namespace layertap::onnx
