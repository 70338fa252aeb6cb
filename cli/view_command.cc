#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/output.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"
#include "layertap/pictures/view.h"

namespace layertap::cli {

absl::Status Run(const ViewArguments& arguments, Console& console) {
  console.set_quiet(arguments.quiet);
  if (!arguments.output.ends_with(".html")) {
    return BadUsage(
        absl::StrCat("-o takes a name that ends in .html, not ", Quote(arguments.output)));
  }
  LAYERTAP_RETURN_IF_ERROR(CheckWritable(arguments.output, pictures::kPageMark));
  pictures::ViewOptions options = {
      .inputs = arguments.inputs,
      .member = arguments.member,
      .column = arguments.table.column,
      .on_message = [&](std::string_view line) { console.Say(WithFlags(line)); },
      .on_progress = [&](int64_t done, int64_t all) { console.Show({"extracting", done, all}); }};
  LAYERTAP_ASSIGN_OR_RETURN(options.box, ToBoxColumns(arguments.table));
  LAYERTAP_ASSIGN_OR_RETURN(options.executor, ToExecutorOptions(arguments.device));
  LAYERTAP_ASSIGN_OR_RETURN(options.apply_exif,
                            Choose("--exif", arguments.exif, {"ignore", "apply"}));
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedExtractor opened,
                            OpenExtractor(arguments.extractor, console, {}, pictures::UsualTaps));
  LAYERTAP_ASSIGN_OR_RETURN(
      const pictures::Page page,
      pictures::MakePage(opened.extractor, options, arguments.extractor.model));
  for (const auto& [path, reason] : page.skipped) {
    console.Warn(absl::StrCat("skipped ", Quote(path), ": ", Printable(reason)));
  }
  LAYERTAP_RETURN_IF_ERROR(CheckReplaceable(arguments.output, pictures::kPageMark));
  LAYERTAP_RETURN_IF_ERROR(WriteFileAtomically(arguments.output, page.html));
  return arguments.quiet ? absl::OkStatus() : console.Print(Printable(arguments.output) + "\n");
}

}  // namespace layertap::cli
