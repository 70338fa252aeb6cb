#include "layertap/pictures/graphviz.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/own_file.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap::pictures {
namespace {

// Stdin, stdout and stderr. As files in memory they never fill up, as pipes would.
using Streams = std::array<Descriptor, 3>;

std::string ReadBack(const Descriptor& file) {
  std::string text;
  std::array<char, 1 << 14> block{};
  for (ssize_t size; (size = pread(file.get(), block.data(), block.size(), text.size())) > 0;) {
    text.append(block.data(), size);
  }
  return text;
}

// The code kNotFound means that there is no such program.
absl::StatusOr<pid_t> StartDot(const Streams& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&actions, streams[i].get(), i);
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  errno = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  const absl::Status status = errno == 0        ? absl::OkStatus()
                              : errno == ENOENT ? NotFound(program)
                                                : FileError("run", program);
  posix_spawn_file_actions_destroy(&actions);
  LAYERTAP_RETURN_IF_ERROR(status);
  return child;
}

// Whether the child did its work. Where SIGCHLD is ignored, only its output can tell.
absl::StatusOr<bool> Await(pid_t child) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kMaxLayoutSeconds);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return absl::DeadlineExceededError(absl::StrCat(
          "Graphviz did not finish in ", kMaxLayoutSeconds,
          " s: give a lower options.depth, or write a .dot file and lay it out yourself"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return status == 0;
}

absl::Status Save(const std::string& path, std::string_view content) {
  LAYERTAP_RETURN_IF_ERROR(CheckReplaceable(path, MarkOfDrawing(path)));
  return WriteFileAtomically(path, content);
}

}  // namespace

absl::StatusOr<std::string> RunDot(std::string_view source) {
  Streams streams;
  for (Descriptor& stream : streams) {
    stream = Descriptor(memfd_create("dot", MFD_CLOEXEC));
    if (stream.get() < 0) return FileError("make a stream for", "dot");
  }
  LAYERTAP_RETURN_IF_ERROR(WriteAll(streams[0].get(), source, "the input of dot"));
  lseek(streams[0].get(), 0, SEEK_SET);
  LAYERTAP_ASSIGN_OR_RETURN(const pid_t child, StartDot(streams));
  LAYERTAP_ASSIGN_OR_RETURN(const bool succeeded, Await(child));
  const std::string output = ReadBack(streams[1]);
  if (!succeeded || output.find("</svg>") == std::string::npos) {
    return Internal("Graphviz's `dot` failed, saying ",
                    Quote(absl::StripAsciiWhitespace(ReadBack(streams[2]))));
  }
  // A browser would show each title, which is only a number of ours, as a tooltip.
  std::string svg;
  for (const std::string_view line : absl::StrSplit(output, '\n', absl::SkipEmpty())) {
    if (!line.starts_with("<title>") || !line.ends_with("</title>"))
      absl::StrAppend(&svg, line, "\n");
  }
  return svg;
}

std::string_view MarkOfDrawing(std::string_view path) {
  return path.ends_with(".svg") ? "<!-- Title: layertap " : kDotSignature;
}

absl::StatusOr<std::string> SaveDrawing(std::string_view source, const std::string& path) {
  std::string target = path;
  if (path.ends_with(".svg")) {
    const absl::StatusOr<std::string> svg = RunDot(source);
    if (!absl::IsNotFound(svg.status())) {
      LAYERTAP_RETURN_IF_ERROR(svg.ok() ? Save(path, *svg) : svg.status());
      return path;
    }
    target = absl::StrCat(absl::StripSuffix(path, ".svg"), ".dot");
    if (Exists(target)) {
      const absl::StatusOr<std::string> present = ReadFile(target, std::ssize(source));
      if (present.ok() && *present == source) return target;
      return FailedPrecondition("an SVG needs Graphviz's `dot`, which is not on the PATH, and ",
                                Quote(target),
                                ", where the source would go instead, holds something else: "
                                "move it, or name it with -o");
    }
  }
  LAYERTAP_RETURN_IF_ERROR(Save(target, source));
  return target;
}

}  // namespace layertap::pictures
