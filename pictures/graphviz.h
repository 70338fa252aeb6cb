// Turning a drawing into a file, with the `dot` program if there is one.
#ifndef LAYERTAP_PICTURES_GRAPHVIZ_H_
#define LAYERTAP_PICTURES_GRAPHVIZ_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap::pictures {

// How a drawing's source starts.
inline constexpr std::string_view kDotSignature = "// Written by `layertap draw`.\n";
inline constexpr int kMaxLayoutSeconds = 60;

// A drawing's source as SVG. Fails with kNotFound if the PATH has no `dot`.
absl::StatusOr<std::string> RunDot(std::string_view source);

// What Layertap's drawings with this ending have near their start.
std::string_view MarkOfDrawing(std::string_view path);

// `path` ends in .svg or .dot. Where the PATH has no `dot`, NAME.dot is written for NAME.svg,
// unless that would replace a file with other content. It never replaces a file that is no drawing
// of Layertap's. Returns the path that has the drawing.
absl::StatusOr<std::string> SaveDrawing(std::string_view source, const std::string& path);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_GRAPHVIZ_H_
