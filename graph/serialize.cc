#include "layertap/graph/serialize.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/size_rules.h"
#include "layertap/proto/graph.pb.h"

namespace layertap {
namespace {

using google::protobuf::Arena;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::Status FromANewerRelease(std::string_view what) {
  return Unimplemented("it has ", what, " that this Layertap does not know: upgrade Layertap");
}

// Reaches the fields of an op's message by name.
class FieldVisitor : public AttributeVisitor {
 protected:
  explicit FieldVisitor(Message& message) : message_(&message), access_(*message.GetReflection()) {}

  const FieldDescriptor* Field(std::string_view name) const {
    return message_->GetDescriptor()->FindFieldByName(name);
  }
  template <typename T>
  T& Child(std::string_view name) {
    return *static_cast<T*>(access_.MutableMessage(message_, Field(name)));
  }

  Message* message_;
  const google::protobuf::Reflection& access_;
};

class AttributeWriter final : public FieldVisitor {
 public:
  explicit AttributeWriter(Message& message) : FieldVisitor(message) {}

  void operator()(std::string_view name, bool& value) override {
    access_.SetBool(message_, Field(name), value);
  }
  void operator()(std::string_view name, int64_t& value) override {
    access_.SetInt64(message_, Field(name), value);
  }
  void operator()(std::string_view name, float& value) override {
    access_.SetFloat(message_, Field(name), value);
  }
  void operator()(std::string_view name, std::vector<int64_t>& values) override {
    for (const int64_t value : values) access_.AddInt64(message_, Field(name), value);
  }
  void operator()(std::string_view name, Dims& dims) override {
    auto& stored = Child<proto::Dims>(name);
    for (const Dim& dim : dims) stored.add_sizes(dim.size);
    if (BatchAxis(dims) >= 0) stored.set_batch_axis(BatchAxis(dims));
  }
  void operator()(std::string_view name, Roles& roles) override {
    auto& stored = Child<proto::Roles>(name);
    stored.set_kind(static_cast<proto::Roles::Kind>(roles.kind));
    stored.set_prefix_tokens(roles.prefix_tokens);
    stored.set_class_token(roles.class_token);
    stored.set_grid_height(roles.grid_height);
    stored.set_grid_width(roles.grid_width);
  }
  void Choice(std::string_view name, int& index,
              std::span<const std::string_view> choices) override {
    const std::string choice = absl::AsciiStrToUpper(choices[index]);
    access_.SetEnum(message_, Field(name), Field(name)->enum_type()->FindValueByName(choice));
  }
};

class AttributeReader final : public FieldVisitor {
 public:
  explicit AttributeReader(Message& message) : FieldVisitor(message) {}

  void operator()(std::string_view name, bool& value) override {
    value = access_.GetBool(*message_, Field(name));
  }
  void operator()(std::string_view name, int64_t& value) override {
    value = access_.GetInt64(*message_, Field(name));
  }
  void operator()(std::string_view name, float& value) override {
    value = access_.GetFloat(*message_, Field(name));
  }
  void operator()(std::string_view name, std::vector<int64_t>& values) override {
    values.resize(access_.FieldSize(*message_, Field(name)));
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = access_.GetRepeatedInt64(*message_, Field(name), i);
    }
  }
  void operator()(std::string_view name, Dims& dims) override {
    const auto& stored = Child<proto::Dims>(name);
    dims.assign(stored.sizes().begin(), stored.sizes().end());
    if (!stored.has_batch_axis()) return;
    if (stored.batch_axis() < dims.size()) {
      dims[stored.batch_axis()].batched = true;
    } else {
      status = DataLoss("its batch axis does not exist");
    }
  }
  void operator()(std::string_view name, Roles& roles) override {
    const auto& stored = Child<proto::Roles>(name);
    if (!proto::Roles::Kind_IsValid(stored.kind())) status = FromANewerRelease("axis roles");
    roles = {static_cast<Roles::Kind>(stored.kind()), stored.prefix_tokens(), stored.class_token(),
             stored.grid_height(), stored.grid_width()};
  }
  void Choice(std::string_view name, int& index,
              std::span<const std::string_view> choices) override {
    const auto* stored =
        Field(name)->enum_type()->FindValueByNumber(access_.GetEnumValue(*message_, Field(name)));
    const auto found =
        std::ranges::find(choices, stored == nullptr ? "" : absl::AsciiStrToLower(stored->name()));
    if (found == choices.end()) {
      status = FromANewerRelease(absl::StrCat("a ", name));
    } else {
      index = static_cast<int>(found - choices.begin());
    }
  }

  absl::Status status;
};

// An unknown field may change the arithmetic, so it must not be passed over.
bool HasUnknownFields(const Message& message) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  if (!access.GetUnknownFields(message).empty()) return true;
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  return std::ranges::any_of(fields, [&](const FieldDescriptor* field) {
    if (field->message_type() == nullptr) return false;
    if (!field->is_repeated()) return HasUnknownFields(access.GetMessage(message, field));
    for (int i = 0; i < access.FieldSize(message, field); ++i) {
      if (HasUnknownFields(access.GetRepeatedMessage(message, field, i))) return true;
    }
    return false;
  });
}

void WriteSizes(const SizeRules& sizes, proto::Graph& message) {
  for (const SizeRange& range : sizes.ranges) {
    proto::SizeRange& stored = *message.add_size_ranges();
    stored.set_least(range.least);
    stored.set_most(range.most);
    stored.set_multiple(range.multiple);
  }
  for (const SizeRule& rule : sizes.rules) {
    proto::SizeRule& stored = *message.add_size_rules();
    stored.set_node(rule.node);
    stored.set_attribute(rule.attribute);
    stored.set_index(rule.index);
    stored.set_offset(rule.offset);
    stored.set_factor(rule.factor);
    for (const auto [node, axis] : rule.terms) {
      proto::SizeRule::Term& term = *stored.add_terms();
      term.set_node(node);
      term.set_axis(axis);
    }
  }
}

std::shared_ptr<const SizeRules> ReadSizes(const proto::Graph& message) {
  if (message.size_ranges().empty() && message.size_rules().empty()) return nullptr;
  auto sizes = std::make_shared<SizeRules>();
  for (const proto::SizeRange& range : message.size_ranges()) {
    sizes->ranges.push_back({range.least(), range.most(), range.multiple()});
  }
  for (const proto::SizeRule& rule : message.size_rules()) {
    sizes->rules.push_back(
        {rule.node(), rule.attribute(), rule.index(), rule.offset(), rule.factor()});
    for (const auto& term : rule.terms()) {
      sizes->rules.back().terms.push_back({term.node(), term.axis()});
    }
  }
  return sizes;
}

class GraphReader {
 public:
  GraphReader(proto::Graph& message, const TensorFinder& find) : message_(message), find_(find) {}

  absl::StatusOr<Model> Read() && {
    for (proto::Node& node : *message_.mutable_nodes()) {
      const absl::Status status = ReadNode(node);
      if (!status.ok()) return WithContext(status, "node ", Quote(node.name()));
    }
    for (const auto& output : message_.outputs()) {
      graph_.outputs.push_back({output.name(), output.node()});
    }
    for (const auto& alias : message_.aliases()) {
      graph_.aliases[alias.name()] = {alias.node(), alias.attention_map()};
    }
    for (const auto& entry : message_.metadata()) graph_.metadata[entry.key()] = entry.value();
    if (message_.has_preprocessing()) {
      LAYERTAP_ASSIGN_OR_RETURN(const Preprocessing images, FromProto(message_.preprocessing()));
      graph_.recipes[ImageInputOf(graph_, images)] = images;
    }
    for (const auto& recipe : message_.recipes()) {
      InputRecipe& read = graph_.recipes[recipe.input()];
      if (recipe.has_texts()) {
        LAYERTAP_ASSIGN_OR_RETURN(read, FromProto(recipe.texts()));
      } else {
        LAYERTAP_ASSIGN_OR_RETURN(read, FromProto(recipe.images()));
      }
    }
    graph_.sizes = ReadSizes(message_);
    return Model::FromGraph(std::move(graph_));
  }

 private:
  absl::Status ReadNode(proto::Node& node) {
    const FieldDescriptor* field = proto::Node::descriptor()->FindFieldByNumber(node.op_case());
    if (field == nullptr) return DataLoss("it has no op");
    Op op = *OpNamed(field->name());
    AttributeReader reader(*proto::Node::GetReflection()->MutableMessage(&node, field));
    VisitAttributes(op, reader);
    LAYERTAP_RETURN_IF_ERROR(reader.status);
    if (auto* constant = std::get_if<op::Constant>(&op)) {
      LAYERTAP_ASSIGN_OR_RETURN(constant->tensor, ReadTensor(node, constant->shape));
    }
    for (const int operand : node.operands()) {
      if (operand < 0 || operand >= graph_.size()) return DataLoss("an operand does not exist");
    }
    return graph_.Add(node.name(), std::move(op), {node.operands().begin(), node.operands().end()})
        .status();
  }

  absl::StatusOr<Tensor> ReadTensor(const proto::Node& node, const Shape& shape) {
    const int index = node.constant().tensor();
    if (index < 0 || index >= message_.tensors_size()) return DataLoss("its tensor does not exist");
    if (const auto found = tensors_.find(index); found != tensors_.end()) return found->second;
    const proto::StoredTensor& stored = message_.tensors(index);
    if (!proto::DType_IsValid(stored.dtype())) return FromANewerRelease("a dtype");
    LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
    LAYERTAP_ASSIGN_OR_RETURN(tensors_[index],
                              find_(node.name(), static_cast<DType>(stored.dtype()), shape,
                                    {stored.offset(), stored.checksum()}));
    return tensors_[index];
  }

  proto::Graph& message_;
  const TensorFinder& find_;
  Graph graph_;
  std::map<int, Tensor> tensors_;
};

}  // namespace

absl::StatusOr<std::string> SerializeGraph(
    const Graph& graph, const std::function<absl::StatusOr<TensorPlace>(const Tensor&)>& place) {
  // A message that ran out of memory is not safe to destroy, and an arena only frees its bytes.
  Arena arena;
  proto::Graph& message = *Arena::Create<proto::Graph>(&arena);
  message.set_format_version(kFormatVersion);
  std::map<const void*, int> indices;
  for (const Node& node : graph.nodes) {
    proto::Node& stored = *message.add_nodes();
    stored.set_name(node.name);
    stored.mutable_operands()->Assign(node.operands.begin(), node.operands.end());
    const FieldDescriptor* field = proto::Node::descriptor()->FindFieldByName(OpName(node.op));
    AttributeWriter writer(*proto::Node::GetReflection()->MutableMessage(&stored, field));
    Op op = node.op;
    VisitAttributes(op, writer);

    const auto* constant = node.As<op::Constant>();
    if (constant == nullptr) continue;
    const auto [index, added] = indices.emplace(constant->tensor->identity(), indices.size());
    stored.mutable_constant()->set_tensor(index->second);
    if (!added) continue;
    LAYERTAP_ASSIGN_OR_RETURN(const TensorPlace where, place(*constant->tensor));
    proto::StoredTensor& tensor = *message.add_tensors();
    tensor.set_dtype(static_cast<proto::DType>(constant->tensor->dtype()));
    tensor.set_offset(where.offset);
    tensor.set_checksum(where.checksum);
  }
  for (const GraphOutput& output : graph.outputs) {
    proto::Output& stored = *message.add_outputs();
    stored.set_name(output.name);
    stored.set_node(output.node);
  }
  for (const auto& [name, alias] : graph.aliases) {
    proto::Alias& stored = *message.add_aliases();
    stored.set_name(name);
    stored.set_node(alias.node);
    stored.set_attention_map(alias.attention_map);
  }
  for (const auto& [key, value] : graph.metadata) {
    proto::MetadataEntry& stored = *message.add_metadata();
    stored.set_key(key);
    stored.set_value(value);
  }
  for (const auto& [input, recipe] : graph.recipes) {
    if (std::holds_alternative<ReadyArrays>(recipe)) continue;
    const auto* images = std::get_if<Preprocessing>(&recipe);
    if (images != nullptr && graph.recipes.size() == 1 && input == ImageInputOf(graph, *images)) {
      ToProto(*images, *message.mutable_preprocessing());
      continue;
    }
    proto::Graph::Recipe& named = *message.add_recipes();
    named.set_input(input);
    if (images != nullptr) {
      ToProto(*images, *named.mutable_images());
    } else {
      ToProto(std::get<TextPreprocessing>(recipe), *named.mutable_texts());
    }
  }
  if (graph.sizes != nullptr) WriteSizes(*graph.sizes, message);
  std::string bytes;
  if (!message.SerializeToString(&bytes)) return InvalidArgument("the graph is too large to save");
  return bytes;
}

absl::StatusOr<Model> ParseModel(std::span<const std::byte> message, const TensorFinder& find) {
  Arena arena;  // As in SerializeGraph.
  proto::Graph& graph = *Arena::Create<proto::Graph>(&arena);
  if (!graph.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
    return DataLoss("its graph cannot be parsed");
  }
  if (graph.format_version() > kFormatVersion || HasUnknownFields(graph)) {
    return FromANewerRelease("an op or a field");
  }
  return GraphReader(graph, find).Read();
}

void ToProto(const Preprocessing& preprocessing, proto::Preprocessing& message) {
  using Stored = proto::Preprocessing;
  message.set_height(preprocessing.height);
  message.set_width(preprocessing.width);
  message.set_fit(static_cast<Stored::Fit>(preprocessing.fit));
  message.set_resize_height(preprocessing.resize_height);
  message.set_resize_width(preprocessing.resize_width);
  message.set_interpolation(static_cast<Stored::Interpolation>(preprocessing.interpolation));
  message.set_crop_rounding(static_cast<Stored::CropRounding>(preprocessing.crop_rounding));
  message.set_scaling(static_cast<Stored::Scaling>(preprocessing.scaling));
  message.mutable_mean()->Assign(preprocessing.mean.begin(), preprocessing.mean.end());
  message.mutable_std()->Assign(preprocessing.std.begin(), preprocessing.std.end());
  message.set_resize_order(static_cast<Stored::ResizeOrder>(preprocessing.resize_order));
  message.set_channels(static_cast<Stored::Channels>(preprocessing.channels));
  if (const auto& range = preprocessing.pixel_range) {
    message.mutable_pixel_range()->set_low(range->low);
    message.mutable_pixel_range()->set_high(range->high);
    message.mutable_pixel_range()->set_of_image(range->of_image);
  }
  if (const auto& colour = preprocessing.background) {
    message.set_background(std::string(colour->begin(), colour->end()));
  }
  if (preprocessing.fit == Preprocessing::Fit::kNative) {
    message.set_max_side(preprocessing.max_side);
    message.set_min_side(preprocessing.min_side);
    message.set_side_multiple(preprocessing.side_multiple);
  }
  message.set_jpeg_draft(preprocessing.jpeg_draft);
}

absl::StatusOr<Preprocessing> FromProto(const proto::Preprocessing& message) {
  using Stored = proto::Preprocessing;
  if (!Stored::Fit_IsValid(message.fit()) ||
      !Stored::Interpolation_IsValid(message.interpolation()) ||
      !Stored::CropRounding_IsValid(message.crop_rounding()) ||
      !Stored::Scaling_IsValid(message.scaling()) ||
      !Stored::ResizeOrder_IsValid(message.resize_order()) ||
      !Stored::Channels_IsValid(message.channels())) {
    return FromANewerRelease("preprocessing");
  }
  if (message.mean_size() != 3 || message.std_size() != 3) {
    return DataLoss("its preprocessing does not have three means and three stds");
  }
  Preprocessing preprocessing = {
      .height = message.height(),
      .width = message.width(),
      .fit = static_cast<Preprocessing::Fit>(message.fit()),
      .resize_height = message.resize_height(),
      .resize_width = message.resize_width(),
      .interpolation = static_cast<Preprocessing::Interpolation>(message.interpolation()),
      .crop_rounding = static_cast<Preprocessing::CropRounding>(message.crop_rounding()),
      .scaling = static_cast<Preprocessing::Scaling>(message.scaling()),
      .mean = {message.mean(0), message.mean(1), message.mean(2)},
      .std = {message.std(0), message.std(1), message.std(2)},
      .resize_order = static_cast<Preprocessing::ResizeOrder>(message.resize_order()),
      .channels = static_cast<Preprocessing::Channels>(message.channels()),
  };
  if (message.has_pixel_range()) {
    const Stored::PixelRange& range = message.pixel_range();
    preprocessing.pixel_range = {range.low(), range.high(), range.of_image()};
  }
  if (const std::string& colour = message.background(); !colour.empty()) {
    if (colour.size() != 3) return DataLoss("its background does not have three bytes");
    std::ranges::copy(colour, preprocessing.background.emplace().begin());
  }
  if (preprocessing.fit == Preprocessing::Fit::kNative) {
    preprocessing.max_side = message.max_side();
    preprocessing.min_side = message.min_side();
    preprocessing.side_multiple = message.side_multiple();
  }
  preprocessing.jpeg_draft = message.jpeg_draft();
  LAYERTAP_RETURN_IF_ERROR(CheckPreprocessing(preprocessing));
  return preprocessing;
}

void ToProto(const TextPreprocessing& preprocessing, proto::TextPreprocessing& message) {
  message.set_tokenizer(*preprocessing.tokenizer);
  message.set_max_tokens(preprocessing.max_tokens);
  message.set_keep_end(preprocessing.keep_end);
  message.set_prompt(preprocessing.prompt);
  for (const auto& [name, text] : preprocessing.prompts) {
    proto::TextPreprocessing::Prompt& prompt = *message.add_prompts();
    prompt.set_name(name);
    prompt.set_text(text);
  }
  message.set_prompt_is_fixed(preprocessing.prompt_is_fixed);
  if (preprocessing.fill_id) message.set_fill_id(*preprocessing.fill_id);
}

absl::StatusOr<TextPreprocessing> FromProto(const proto::TextPreprocessing& message) {
  TextPreprocessing preprocessing = {
      .tokenizer = std::make_shared<const std::string>(message.tokenizer()),
      .max_tokens = message.max_tokens(),
      .keep_end = message.keep_end(),
      .prompt = message.prompt(),
      .prompt_is_fixed = message.prompt_is_fixed(),
  };
  for (const auto& prompt : message.prompts()) preprocessing.prompts[prompt.name()] = prompt.text();
  if (message.has_fill_id()) preprocessing.fill_id = message.fill_id();
  LAYERTAP_RETURN_IF_ERROR(CheckTextPreprocessing(preprocessing));
  return preprocessing;
}

}  // namespace layertap
