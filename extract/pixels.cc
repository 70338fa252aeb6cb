#include "layertap/extract/pixels.h"

#include <algorithm>
#include <array>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

using Layout = ImagePort::Layout;

// The value of each byte in each channel, as an input of `dtype` would hold it.
std::vector<float> InputValues(const Preprocessing& preprocessing, DType dtype) {
  std::vector<float> table = PixelTable(preprocessing);
  for (size_t i = 0; i < table.size(); ++i) {
    if (!IsFloat(dtype)) table[i] = static_cast<float>(i % 256);
    if (dtype == DType::kF16) table[i] = F16ToFloat(FloatToF16(table[i]));
  }
  return table;
}

absl::StatusOr<Value> Normalise(const Scope& scope, const Value& pixels,
                                const Preprocessing& preprocessing, DType port) {
  if (pixels.type().dtype == DType::kU8) {
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor table,
                              Tensor::FromVector({3, 256}, InputValues(preprocessing, port)));
    return AddLayer(scope, op::Lookup{}, {pixels, scope.Constant("table", table)},
                    Where::current());
  }
  const PixelScale scale = PixelScale::Of(preprocessing);
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor factors, Tensor::FromVector({3}, scale.factors));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor offsets, Tensor::FromVector({3}, scale.offsets));
  const Value scaled = scope.Enter(pixels) * scope.Constant("factors", factors);
  return scaled + scope.Constant("offsets", offsets);
}

// From [batch, height, width, 3] of red, green and blue to what the port takes.
Value Arrange(const Value& rgb, const Preprocessing& preprocessing, const ImagePort& port) {
  const bool first = port.layout == Layout::kChannelsFirst;
  Value images = first ? Transpose(rgb, {0, 3, 1, 2}) : rgb;
  if (port.channels == 3 && preprocessing.channels != Preprocessing::Channels::kBgr) return images;
  const int axis = first ? 1 : 3;
  const Value red = Slice(images, axis, 0, 1);
  const Value green = Slice(images, axis, 1, 2);
  const Value blue = Slice(images, axis, 2, 3);
  if (port.channels == 3) return Concat({blue, green, red}, axis);
  // In this form, pixels that are grey already keep their value exactly.
  const Value greener = (green - red) * 0.587;
  const Value bluer = (blue - red) * 0.114;
  const Value grey = red + (greener + bluer);
  return port.layout == Layout::kNoChannelAxis ? Select(grey, axis, 0) : grey;
}

float Average(const std::array<float, 3>& values) {
  return static_cast<float>((static_cast<double>(values[0]) + values[1] + values[2]) / 3);
}

}  // namespace

absl::StatusOr<ImagePort> FindImagePort(const Model& model) {
  const std::vector<Port> inputs = model.inputs();
  if (inputs.size() != 1) {
    return InvalidArgument("a model for images has one input, and this one has ", inputs.size());
  }
  const ValueType& type = inputs[0].type;
  const Dims& dims = type.dims;
  const auto is_channels = [&](int axis) {
    return dims.size() == 4 && (dims[axis] == 1 || dims[axis] == 3);
  };
  const bool last =
      is_channels(3) && (!is_channels(1) || type.roles.kind == Roles::Kind::kMapChannelsLast);
  const bool first = is_channels(1) && !last;
  const int rows = first ? 2 : 1;
  if ((!first && !last && dims.size() != 3) || dims[0] != kBatch || type.dtype == DType::kBool ||
      std::max(dims[rows].size, dims[rows + 1].size) > kMaxImageSide) {
    return InvalidArgument(
        "images need an input of [batch, channels, height, width] or [batch, height, width, "
        "channels], with 1 or 3 channels, but input ",
        Quote(inputs[0].name), " takes ", ToString(type), ": give it arrays");
  }
  return ImagePort{.layout = first  ? Layout::kChannelsFirst
                             : last ? Layout::kChannelsLast
                                    : Layout::kNoChannelAxis,
                   .dtype = type.dtype,
                   .channels = first || last ? static_cast<int>(dims[first ? 1 : 3].size) : 1,
                   .height = static_cast<int>(dims[rows].size),
                   .width = static_cast<int>(dims[rows + 1].size)};
}

Preprocessing AdaptToPort(Preprocessing preprocessing, const ImagePort& port) {
  using Order = Preprocessing::ResizeOrder;
  if (!IsFloat(port.dtype) && preprocessing.resize_order == Order::kUnrounded) {
    preprocessing.resize_order = Order::kPillow13;
  }
  if (port.channels != 1) return preprocessing;
  preprocessing.channels = Preprocessing::Channels::kGrey;
  preprocessing.mean.fill(Average(preprocessing.mean));
  preprocessing.std.fill(Average(preprocessing.std));
  return preprocessing;
}

absl::StatusOr<Model> WithPixelInput(const Model& model, DType dtype) try {
  if (dtype != DType::kU8 && dtype != DType::kF32) {
    return InvalidArgument("pixels are u8 or f32, not ", DTypeName(dtype));
  }
  if (!SizeRanges(model).empty()) {
    return AtEverySize(model, [&](const Model& sized) { return WithPixelInput(sized, dtype); });
  }
  if (!model.preprocessing()) {
    return FailedPrecondition("the model has no preprocessing, so it cannot take images");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const ImagePort port, FindImagePort(model));
  const Port input = model.inputs()[0];
  const Preprocessing preprocessing = AdaptToPort(*model.preprocessing(), port);
  if (dtype == DType::kF32 && !IsFloat(port.dtype)) {
    return InvalidArgument("the pixels are not rounded, but input ", Quote(input.name),
                           " takes whole numbers");
  }
  if (port.height != preprocessing.height || port.width != preprocessing.width) {
    return InvalidArgument("the preprocessing gives pictures of ", preprocessing.height, "x",
                           preprocessing.width, ", but input ", Quote(input.name), " takes ",
                           ToString(input.type));
  }

  GraphBuilder builder;
  const Scope scope = builder.root() / "normalise_pixels";
  const std::string name = input.name == "pixels" ? "raw_pixels" : "pixels";
  const Value pixels =
      builder.Input(name, dtype, {kBatch, preprocessing.height, preprocessing.width, 3},
                    {Roles::Kind::kMapChannelsLast});
  LAYERTAP_ASSIGN_OR_RETURN(const Value floats,
                            Normalise(scope, pixels, preprocessing, port.dtype));
  const Value images = Arrange(scope.Enter(floats), preprocessing, port);
  Draft& draft = Draft::Of(scope);
  draft.AddAlias(input.name, Naming::kCopied, images, false, Where::current());
  draft.Inherit(model.graph());
  draft.graph().recipes = {{name, preprocessing}};
  // Apply would insist on the input's own type. A graph reads any other type than f32 through a
  // cast, which takes f32 as well.
  const ValueList outputs = draft.CopyOutputs(
      builder.root(), model.graph(), {{model.graph().Inputs()[0], images}}, Where::current());
  for (const Port& output : model.outputs()) builder.Output(output.name, outputs.Get(output.name));
  return std::move(builder).Build();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
