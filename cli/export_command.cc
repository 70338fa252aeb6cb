#include "absl/strings/str_replace.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/output.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/summary.h"
#include "layertap/stream/columns.h"

namespace layertap::cli {
namespace {

// With * for each axis that follows the input's size.
absl::StatusOr<std::string> DescribeOutputs(const Model& model) {
  InputRecipe recipe;
  if (model.preprocessing()) recipe = *model.preprocessing();
  if (model.text_preprocessing()) recipe = *model.text_preprocessing();
  LAYERTAP_ASSIGN_OR_RETURN(
      const std::vector<Column> columns,
      ColumnsOf(model, Recipes(model.inputs().size(), MakeRecipe(recipe, {}))));
  std::vector<std::vector<std::string>> rows;
  for (Port& port : model.outputs()) {
    const Shape& row = columns[rows.size()].shape;
    for (size_t axis = 0; axis < row.size(); ++axis) {
      if (row[axis] == kVaries) port.type.dims[axis + 1] = kVaries;
    }
    rows.push_back({Printable(port.name), absl::StrReplaceAll(ToString(port.type), {{"-1", "*"}})});
  }
  return FormatTable(rows);
}

}  // namespace

absl::Status Run(const ExportArguments& arguments, Console& console) {
  console.set_quiet(arguments.quiet);
  // The name is how the file is recognised, and the check keeps a slip from replacing a checkpoint.
  if (!arguments.output.ends_with(".ltap")) {
    return BadUsage(
        absl::StrCat("-o takes a name that ends in .ltap, not ", Quote(arguments.output)));
  }
  LAYERTAP_RETURN_IF_ERROR(CheckWritable(arguments.output, kModelFileMark));
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedExtractor opened,
                            OpenExtractor(arguments.extractor, console));
  for (const std::string& file : opened.files) {
    if (!IsSameFile(file, arguments.output)) continue;
    return FailedPrecondition("the model is read from ", Quote(arguments.output),
                              ", which the export would replace: choose another name");
  }
  const Model& model = opened.extractor.model;
  LAYERTAP_RETURN_IF_ERROR(SaveModel(model, arguments.output));
  console.Say(absl::StrCat("wrote ", Quote(arguments.output), ", with ",
                           Counted(Summarize(model).parameters, "parameter")));
  if (arguments.quiet) return absl::OkStatus();
  LAYERTAP_ASSIGN_OR_RETURN(const std::string outputs, DescribeOutputs(model));
  return console.Print(outputs);
}

}  // namespace layertap::cli
