#include "layertap/models/onnx/inputs.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::onnx {
namespace {

constexpr size_t kMaxInputs = 256;

using Sizes = std::vector<Declaration::Size>;

std::string Describe(const Declaration& input) {
  if (!input.sizes) return absl::StrCat("input ", Quote(input.name));
  std::string text;
  for (const auto& [fixed, symbol] : *input.sizes) {
    absl::StrAppend(&text, text.empty() ? "" : ", ",
                    fixed > 0        ? absl::StrCat(fixed)
                    : symbol.empty() ? "?"
                                     : Quote(symbol));
  }
  return absl::StrCat("input ", Quote(input.name), " [", text, "]");
}

// The shapes that the user gave, by input.
absl::StatusOr<std::map<std::string, Shape>> GivenShapes(const std::vector<Declaration>& inputs,
                                                         const ImportOptions& options) {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const Declaration& input : inputs) names.push_back(input.name);
  if (options.image_size && inputs.size() > 1) {
    return InvalidArgument("a model for images has one input, and this one has ", inputs.size());
  }
  std::map<std::string, Shape> given;
  for (const auto& [name, shape] : options.input_shapes) {
    if (name.empty() && inputs.size() > 1) {
      return InvalidArgument("it has ", inputs.size(), " inputs: put NAME= before each, as in ",
                             Quote(names[0] + "=FILE.npy"));
    }
    if (!name.empty() && std::ranges::count(names, name) == 0) {
      return InvalidArgument("it has no input ", Quote(name), SuggestNames(name, names));
    }
    given[name.empty() ? names[0] : name] = shape;
  }
  return given;
}

// Takes all sizes but the first from `shape`, and notes what the symbols stand for.
absl::Status Fit(Declaration& input, const Shape& shape, std::string_view advice,
                 std::map<std::string, int64_t>& symbols) {
  absl::Status misfit = InvalidArgument(Describe(input), " cannot take ", ToString(shape), advice);
  if (!input.sizes) input.sizes = Sizes(shape.size());
  if (input.sizes->size() != shape.size()) return misfit;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    auto& [fixed, symbol] = (*input.sizes)[axis];
    if (shape[axis] < 1 || (fixed > 0 && fixed != shape[axis])) return misfit;
    fixed = shape[axis];
    if (!symbol.empty()) symbols.emplace(symbol, fixed);
  }
  return absl::OkStatus();
}

absl::StatusOr<Input> Settle(const Declaration& input,
                             const std::map<std::string, int64_t>& symbols) {
  Input settled = {input.name, *input.dtype};
  for (const auto& [fixed, symbol] : input.sizes.value_or(Sizes())) {
    const bool is_named = symbols.contains(symbol);
    settled.shape.push_back(fixed == 0 && is_named ? symbols.at(symbol) : fixed);
  }
  const auto is_open = [](const Shape& shape) {
    return !shape.empty() && std::find(shape.begin() + 1, shape.end(), 0) != shape.end();
  };
  if (!input.sizes || is_open(settled.shape)) {
    return InvalidArgument(
        Describe(input),
        " has open sizes: fix them with options.image_size, options.input_shapes or an array");
  }
  LAYERTAP_RETURN_IF_ERROR(WithContext(CheckShape(settled.shape), Describe(input)));
  return settled;
}

}  // namespace

std::vector<ImportOptions> WithImageLayouts(const std::vector<Declaration>& declarations,
                                            const ImportOptions& options) {
  if (!options.image_size || !options.input_shapes.empty() || declarations.size() != 1)
    return {options};
  const auto [height, width] = *options.image_size;
  const Sizes declared = declarations[0].sizes.value_or(Sizes(4));
  const auto allows = [&](const Shape& shape, size_t axis) {
    return declared.size() == 4 &&
           (declared[axis].fixed == 0 || declared[axis].fixed == shape[axis]);
  };
  std::vector<Shape> fitting;
  if (declared.size() == 3) fitting.push_back({1, height, width});
  // If none fits, the error shows the first with the right channels.
  std::optional<Shape> nearest;
  for (const size_t axis : {1, 3}) {
    for (const int64_t channels : {3, 1}) {
      Shape shape = {1, height, width};
      shape.insert(shape.begin() + axis, channels);
      if (allows(shape, 1) && allows(shape, 2) && allows(shape, 3)) fitting.push_back(shape);
      if (!nearest && allows(shape, axis)) nearest = shape;
    }
  }
  if (fitting.empty()) fitting.push_back(nearest.value_or(Shape{1, 3, height, width}));
  std::vector<ImportOptions> choices(fitting.size(), options);
  for (size_t i = 0; i < fitting.size(); ++i) choices[i].input_shapes[""] = fitting[i];
  return choices;
}

absl::StatusOr<std::vector<Input>> SettleInputs(const std::vector<Declaration>& declarations,
                                                const ImportOptions& options) {
  if (declarations.empty() || declarations.size() > kMaxInputs) {
    return InvalidArgument("a model has 1 to ", kMaxInputs, " inputs, not ", declarations.size());
  }
  LAYERTAP_ASSIGN_OR_RETURN(const auto given, GivenShapes(declarations, options));
  const std::string_view advice =
      options.image_size
          ? ": an image has 1 or 3 channels, first or last, and options.image_size gives its size"
          : "";
  std::vector<Declaration> fitted = declarations;
  std::map<std::string, int64_t> symbols;
  for (Declaration& input : fitted) {
    if (!input.dtype || (input.sizes && input.sizes->size() > kMaxRank)) {
      return Unimplemented("input ", Quote(input.name),
                           " is not a tensor of a supported type with up to ", kMaxRank, " axes");
    }
    if (given.contains(input.name))
      LAYERTAP_RETURN_IF_ERROR(Fit(input, given.at(input.name), advice, symbols));
  }
  std::vector<Input> inputs;
  std::optional<int64_t> rows;
  for (const Declaration& declaration : fitted) {
    LAYERTAP_ASSIGN_OR_RETURN(Input input, Settle(declaration, symbols));
    if (!input.shape.empty()) {
      if (!rows) rows = input.shape[0];
      input.batched = input.shape[0] == 0 || input.shape[0] == *rows;
    }
    inputs.push_back(std::move(input));
  }
  return inputs;
}

}  // namespace layertap::onnx
