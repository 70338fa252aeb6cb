#include "layertap/cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap::cli {
namespace {

constexpr int kBarWidth = 24;

// One write, so that the lines of several processes do not mix. A closed stderr stops no job.
void Write(std::string_view text) { WriteAll(STDERR_FILENO, text, "stderr").IgnoreError(); }

bool IsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

std::string Describe(const Activity& activity, double rate) {
  const auto amount = activity.in_bytes ? FormatBytes : FormatCount;
  if (activity.total == 0) return amount(activity.done);
  std::string text = absl::StrCat(amount(activity.done), "/", amount(activity.total), " (",
                                  100 * activity.done / activity.total, "%)");
  if (rate <= 0) return text;
  return absl::StrCat(
      text, ", ", rate < 100 ? absl::StrFormat("%.1f", rate) : amount(static_cast<int64_t>(rate)),
      "/s, ", FormatDuration((activity.total - activity.done) / rate), " left");
}

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Console::Console() : terminal_(IsTerminal()) {}

void Console::set_shard_name(std::string_view name) {
  prefix_ = absl::StrCat("layertap [", name, "]: ");
  terminal_ = false;
}

void Console::Say(std::string_view line) {
  if (!quiet_) Warn(line);
}

void Console::Warn(std::string_view line) {
  ClearBar();
  Write(absl::StrCat(prefix_, line, "\n"));
}

void Console::Show(const Activity& activity) {
  if (quiet_) return;
  if (activity.label != label_) {
    ClearBar();
    label_ = activity.label;
    stopwatch_ = {};
    first_done_ = activity.done;
    next_seconds_ = terminal_ ? 0.1 : 2;
  }
  const double seconds = stopwatch_.seconds();
  if (seconds < next_seconds_) return;
  // Lines grow rarer, so that the log of a long job stays short.
  next_seconds_ = seconds + (terminal_ ? 0.1 : std::clamp(seconds / 4, 5.0, 60.0));
  const std::string text = Describe(activity, (activity.done - first_done_) / seconds);
  if (!terminal_) return Warn(absl::StrCat(label_, " ", text));
  std::string line = label_ + " ";
  const size_t width = TerminalWidth() - 1;
  const int64_t room =
      std::min<int64_t>(kBarWidth, static_cast<int64_t>(width - line.size() - text.size()) - 3);
  if (activity.total > 0 && room >= 8) {
    const int64_t filled = std::min(room * activity.done / activity.total, room);
    absl::StrAppend(&line, "[", std::string(filled, '#'), std::string(room - filled, '-'), "] ");
  }
  line += text;
  Write(absl::StrCat("\r", line.substr(line.size() - std::min(line.size(), width)), "\x1b[K"));
  bar_drawn_ = true;
}

absl::Status Console::Print(std::string_view text) {
  ClearBar();
  return WriteAll(STDOUT_FILENO, text, "stdout");
}

void Console::ClearBar() {
  if (bar_drawn_) Write("\r\x1b[K");
  bar_drawn_ = false;
}

std::string FormatDuration(double seconds) {
  if (seconds < 10) return absl::StrFormat("%.1f s", seconds);
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e12));
  if (whole < 60) return absl::StrCat(whole, " s");
  if (whole < 3600) return absl::StrCat(whole / 60, " min ", whole % 60, " s");
  return absl::StrCat(whole / 3600, " h ", whole / 60 % 60, " min");
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows, size_t first_right,
                        size_t end_right) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      const bool right = i >= first_right && i < end_right;
      absl::StrAppend(&line, right ? padding : "", row[i], right ? "" : padding, "  ");
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

}  // namespace layertap::cli
