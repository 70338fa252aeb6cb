#include "layertap/extract/pixels.h"

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"

namespace layertap {

absl::StatusOr<Model> WithPixelInput(const Model& model) try {
  const std::vector<Port> inputs = model.inputs();
  if (!model.preprocessing()) {
    return FailedPrecondition("the model has no preprocessing, so it cannot take images");
  }
  if (inputs.size() != 1) {
    return InvalidArgument("a model for images has one input, and this one has ", inputs.size());
  }
  const Preprocessing& preprocessing = *model.preprocessing();
  const ValueType image = {.dims = {kBatch, 3, preprocessing.height, preprocessing.width}};
  if (inputs[0].type.dtype != image.dtype || inputs[0].type.dims != image.dims) {
    return InvalidArgument("the preprocessing gives ", ToString(image), ", but input ",
                           Quote(inputs[0].name), " takes ", ToString(inputs[0].type));
  }
  LAYERTAP_ASSIGN_OR_RETURN(Tensor table, Tensor::FromVector({3, 256}, PixelTable(preprocessing)));

  GraphBuilder builder;
  const Scope scope = builder.root() / "normalise_pixels";
  const Value pixels = builder.Input(
      inputs[0].name == "pixels" ? "raw_pixels" : "pixels", DType::kU8,
      {kBatch, preprocessing.height, preprocessing.width, 3}, {Roles::Kind::kMapChannelsLast});
  const Value floats = AddLayer(
      scope, op::Lookup{}, {pixels, scope.Constant("table", std::move(table))}, Where::current());
  const Value images = Transpose(scope.Enter(floats), {0, 3, 1, 2});
  Draft& draft = Draft::Of(scope);
  draft.AddAlias(inputs[0].name, Naming::kCopied, images, false, Where::current());
  draft.Inherit(model.graph());
  const ValueList outputs = Apply(builder.root(), model, {images});
  for (const Port& port : model.outputs()) builder.Output(port.name, outputs.Get(port.name));
  return std::move(builder).Build();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
