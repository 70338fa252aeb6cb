// The drawing of a graph, and the page of features.
#include <nanobind/nanobind.h>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/option_names.h"
#include "layertap/core/own_file.h"
#include "layertap/core/text.h"
#include "layertap/pictures/drawing.h"
#include "layertap/pictures/graphviz.h"
#include "layertap/pictures/view.h"
#include "layertap/python/module.h"
#include "layertap/python/task.h"
#include "layertap/python/values.h"

namespace layertap::python {
namespace {

nb::str Draw(const Model& model, const nb::str& title, const nb::list& taps, const nb::list& roles,
             int depth, const nb::list& expand) {
  return ToText(ValueOrRaise(pictures::DrawGraph(model, {.title = FromText(title),
                                                         .taps = FromTexts(taps),
                                                         .roles = FromTexts(roles),
                                                         .depth = depth,
                                                         .expand = FromTexts(expand)})));
}

// Its result is the SVG, or None without Graphviz.
Task StartLayout(const nb::str& source) {
  return {
      [dot = FromText(source)](Mailbox&, const std::stop_token&) -> absl::StatusOr<Task::Outcome> {
        const absl::StatusOr<std::string> svg = pictures::RunDot(dot);
        if (absl::IsNotFound(svg.status())) return []() -> nb::object { return nb::none(); };
        LAYERTAP_RETURN_IF_ERROR(svg.status());
        return [svg]() -> nb::object { return ToText(*svg); };
      },
      {.about = About::kValues, .can_stop = false}};
}

absl::StatusOr<Task::Outcome> View(const Extractor& extractor, pictures::ViewOptions options,
                                   const std::string& title, Mailbox& mailbox) {
  options.on_message = [&](std::string_view line) { mailbox.Say(line); };
  options.on_progress = [&](int64_t done, int64_t all) { mailbox.Show("extracting", done, all); };
  LAYERTAP_ASSIGN_OR_RETURN(pictures::Page page, pictures::MakePage(extractor, options, title));
  for (const auto& [path, reason] : page.skipped)
    mailbox.Warn(absl::StrCat("skipped ", Quote(path), ": ", Printable(reason)));
  return [html = std::move(page.html)]() -> nb::object { return ToText(html); };
}

// `given` has the fields of ViewOptions under their own names.
Task StartView(const Narrowed& narrowed, const nb::str& title, const nb::dict& given) {
  pictures::ViewOptions options;
  options.inputs = FromTexts(nb::cast<nb::list>(given["inputs"]));
  options.member = FromText(given["member"]);
  options.column = FromText(given["column"]);
  options.box = FromTexts(nb::cast<nb::list>(given["box"]));
  options.table_name = FromText(given["table_name"]);
  options.executor = nb::cast<ExecutorOptions>(given["executor"]);
  options.apply_exif = nb::cast<bool>(given["apply_exif"]);
  options.respell = WithKeywords;
  return {[extractor = narrowed.extractor(), options = std::move(options), name = FromText(title)](
              Mailbox& mailbox, const std::stop_token& stop) mutable {
            options.stop = stop;
            return View(extractor, options, name, mailbox);
          },
          {.about = About::kJob}};
}

// It replaces no file but a page or a drawing of Layertap's.
void SavePicture(const nb::str& path, const nb::str& text) {
  const std::string file = FromText(path);
  const std::string content = FromText(text);
  const absl::Status status = WithoutGil([&] {
    LAYERTAP_RETURN_IF_ERROR(CheckReplaceable(
        file, file.ends_with(".html") ? pictures::kPageMark : pictures::MarkOfDrawing(file)));
    return WriteFileAtomically(file, content);
  });
  if (!status.ok()) Raise(status, About::kWriting);
}

}  // namespace

void BindPictures(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("draw", &Draw, "model"_a, "title"_a, "taps"_a, "roles"_a, "depth"_a, "expand"_a);
  module.def("start_layout", &StartLayout, "source"_a);
  module.def(
      "usual_taps", [](const Model& model) { return ToTexts(pictures::UsualTaps(model)); },
      "model"_a);
  module.def("start_view", &StartView, "narrowed"_a, "title"_a, "options"_a);
  module.def("save_picture", &SavePicture, "path"_a, "text"_a);
}

}  // namespace layertap::python
