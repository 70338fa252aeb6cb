// Ops over windows of a map.
#include "layertap/graph/shape_rules.h"

namespace layertap::op {
namespace {

// Rows and channels stay apart.
int MapRowsAndChannels(int axis, bool channels_last) {
  return axis == 0 || axis == (channels_last ? 3 : 1) ? axis : kNoAxis;
}

}  // namespace

void Pool::Visit(AttributeVisitor& visit) {
  static constexpr std::string_view kKinds[] = {"max", "average"};
  visit("kind", kind, kKinds);
  visit("kernel", kernel);
  visit("stride", stride);
  visit("pad", pad);
  visit("count_padding", count_padding);
  if (channels_last) visit.Lowered("channels_last");
}

absl::StatusOr<ValueType> Pool::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  LAYERTAP_ASSIGN_OR_RETURN(MapSizes map, MapSizes::Of(in[0], channels_last));
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("kernel", kernel, 2, 1));
  LAYERTAP_ASSIGN_OR_RETURN(map.sides, Slide(map.sides, {kernel[0], kernel[1]}, stride, pad));
  for (int i = 0; i < 4; ++i) {
    if (pad[i] >= kernel[i % 2]) {
      return InvalidArgument("the padding ", ToString(pad), " must be smaller than the kernel ",
                             ToString(kernel));
    }
  }
  return map.Type(channels_last);
}

int Pool::MapAxis(const Types&, int, int axis) const {
  return MapRowsAndChannels(axis, channels_last);
}

void Resize::Visit(AttributeVisitor& visit) {
  static constexpr std::string_view kModes[] = {"nearest", "bilinear", "bicubic", "area"};
  visit("mode", mode, kModes);
  visit("height", height);
  visit("width", width);
  visit("align_corners", align_corners);
  visit("antialias", antialias);
  if (channels_last) visit.Lowered("channels_last");
}

absl::StatusOr<ValueType> Resize::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  LAYERTAP_ASSIGN_OR_RETURN(MapSizes map, MapSizes::Of(in[0], channels_last));
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("size", {height, width}, 2, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("map's size", {map.sides[0], map.sides[1]}, 2, 1));
  const bool smooth = mode == Mode::kBilinear || mode == Mode::kBicubic;
  if ((align_corners || antialias) && (!smooth || (align_corners && antialias))) {
    return InvalidArgument(
        "align_corners and antialias need bilinear or bicubic, and exclude each other");
  }
  map.sides = {height, width};
  return map.Type(channels_last);
}

int Resize::MapAxis(const Types&, int, int axis) const {
  return MapRowsAndChannels(axis, channels_last);
}

}  // namespace layertap::op
