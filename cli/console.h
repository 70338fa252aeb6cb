// What the user sees while a command runs. Results go to stdout, and everything here to stderr.
#ifndef LAYERTAP_CLI_CONSOLE_H_
#define LAYERTAP_CLI_CONSOLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "layertap/data/number_text.h"
#include "layertap/stream/stopwatch.h"

namespace layertap::cli {

struct Activity {
  // A new label starts a new measurement of the rate.
  std::string_view label;
  int64_t done = 0;
  // 0 if it is not known.
  int64_t total = 0;
  bool in_bytes = false;
};

// On a terminal, progress is a bar that is redrawn in place. Elsewhere it is a plain line now and
// then. Use it from one thread.
class Console {
 public:
  Console();
  ~Console() { ClearBar(); }

  void set_quiet(bool quiet) { quiet_ = quiet; }
  // Each line starts with the name. Several shards share a terminal, so they draw no bars.
  void set_shard_name(std::string_view name);

  // `line` must be safe to print. Only Warn is shown when the console is quiet.
  void Say(std::string_view line);
  void Warn(std::string_view line);
  // Cheap enough to call for every item.
  void Show(const Activity& activity);
  // Writes to stdout, and fails if that cannot be done.
  absl::Status Print(std::string_view text);

 private:
  void ClearBar();

  bool quiet_ = false;
  bool terminal_;
  bool bar_drawn_ = false;
  std::string prefix_ = "layertap: ";
  std::string label_;
  Stopwatch stopwatch_;
  int64_t first_done_ = 0;
  double next_seconds_ = 0;
};

// "0.4 s", "3 min 20 s", "2 h 5 min"
std::string FormatDuration(double seconds);

// Pads the columns to one width each. Those from `first_right` up to `end_right` align right.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows, size_t first_right = 0,
                        size_t end_right = 0);

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_CONSOLE_H_
