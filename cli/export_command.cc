#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/output.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/summary.h"

namespace layertap::cli {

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
  std::vector<std::vector<std::string>> rows;
  for (const Port& port : model.outputs())
    rows.push_back({Printable(port.name), ToString(port.type)});
  return arguments.quiet ? absl::OkStatus() : console.Print(FormatTable(rows));
}

}  // namespace layertap::cli
