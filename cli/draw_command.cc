#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/output.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/pictures/drawing.h"
#include "layertap/pictures/graphviz.h"

namespace layertap::cli {

absl::Status Run(const DrawArguments& arguments, Console& console) {
  console.set_quiet(arguments.quiet);
  if (!arguments.output.ends_with(".svg") && !arguments.output.ends_with(".dot")) {
    return BadUsage(
        absl::StrCat("-o takes a name that ends in .svg or .dot, not ", Quote(arguments.output)));
  }
  LAYERTAP_RETURN_IF_ERROR(
      CheckWritable(arguments.output, pictures::MarkOfDrawing(arguments.output)));
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedModel opened, OpenGraph(arguments.model, console));
  const Model& model = opened.model;
  LAYERTAP_ASSIGN_OR_RETURN(const std::string dot,
                            pictures::DrawGraph(model, {.title = arguments.model.model,
                                                        .taps = arguments.taps,
                                                        .roles = arguments.roles,
                                                        .depth = arguments.depth,
                                                        .expand = arguments.expand}));
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, pictures::SaveDrawing(dot, arguments.output));
  if (path != arguments.output) {
    console.Warn(absl::StrCat("an SVG needs Graphviz's `dot`, which is not on the PATH, so ",
                              Quote(path), " has the drawing's source instead"));
    if (Exists(arguments.output)) {
      console.Warn(absl::StrCat(Quote(arguments.output), " is an older file, and stays as it was"));
    }
  }
  return arguments.quiet ? absl::OkStatus() : console.Print(Printable(path) + "\n");
}

}  // namespace layertap::cli
