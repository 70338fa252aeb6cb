#include "layertap/python/task.h"

#include <tuple>

#include "layertap/core/option_names.h"
#include "layertap/python/module.h"
#include "layertap/python/values.h"

namespace layertap::python {

void Mailbox::Post(bool is_warning, std::string_view line) {
  const std::scoped_lock lock(mutex_);
  lines_.emplace_back(is_warning, line);
}

void Mailbox::Show(std::string_view phase, int64_t done, int64_t total) {
  const std::scoped_lock lock(mutex_);
  std::tie(phase_, done_, total_) = std::tuple(phase, done, total);
}

nb::list Mailbox::TakeLines() {
  std::unique_lock lock(mutex_);
  const auto taken = std::exchange(lines_, {});
  lock.unlock();
  nb::list lines;
  for (const auto& [is_warning, line] : taken)
    lines.append(nb::make_tuple(is_warning, ToText(WithKeywords(line))));
  return lines;
}

nb::tuple Mailbox::progress() {
  std::unique_lock lock(mutex_);
  const auto [phase, done, total] = std::tuple(phase_, done_, total_);
  lock.unlock();
  return nb::make_tuple(ToText(phase), done, total);
}

Task::Task(Work work, Options options) : options_(options) {
  std::tie(thread_, outcome_) = Launch([work = std::move(work), mailbox = mailbox_,
                                        stop = stop_.get_token()] { return work(*mailbox, stop); });
}

void Task::Stop() {
  if (!thread_.joinable()) return;
  stop_.request_stop();
  if (options_.can_stop) {
    WithoutGil([&] { thread_.join(); });
  } else {
    thread_.detach();
  }
}

nb::object Task::TakeResult() { return ValueOrRaise(outcome_.get(), options_.about)(); }

void BindTask(nb::module_& module) {
  nb::class_<Task>(module, "Task")
      .def("wait", &Task::Wait)
      .def("progress", [](const Task& task) { return task.mailbox().progress(); })
      .def("take_lines", [](const Task& task) { return task.mailbox().TakeLines(); })
      .def("stop", &Task::Stop)
      .def("take_result", &Task::TakeResult);
}

}  // namespace layertap::python
