#include "layertap/models/hub/options.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/file.h"

namespace layertap::models {
namespace {

// The first of the variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool IsOn(const char* name) {
  const std::string value = absl::AsciiStrToLower(Variable({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// Of `user`, or of the current one if that is empty.
std::optional<std::string> HomeFolder(const std::string& user) {
  if (std::string home = Variable({"HOME"}); user.empty() && !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, text.data(), text.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, text.data(), text.size(), &found);
  }
  if (found == nullptr) return std::nullopt;
  return found->pw_dir;
}

// As Python's os.path.expanduser: "~" or "~USER" at the start.
std::string ExpandUser(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::optional<std::string> home = HomeFolder(path.substr(1, end - 1));
  return home ? *home + path.substr(end) : path;
}

// As Python's os.path.expandvars: $NAME and ${NAME}, unless NAME is not set. wordexp would differ,
// since it drops such names, splits at blanks and matches patterns.
std::string ExpandVariables(std::string path) {
  for (size_t dollar = path.find('$'); dollar != std::string::npos;) {
    const size_t brace = path[dollar + 1] == '{' ? path.find('}', dollar) : std::string::npos;
    const bool braced = brace != std::string::npos;
    size_t end = braced ? brace + 1 : dollar + 1;
    while (!braced && (absl::ascii_isalnum(path[end]) || path[end] == '_')) ++end;
    const std::string name = braced ? path.substr(dollar + 2, brace - dollar - 2)
                                    : path.substr(dollar + 1, end - dollar - 1);
    if (const char* value = std::getenv(name.c_str())) {
      path.replace(dollar, end - dollar, value);
      end = dollar + std::string_view(value).size();
    }
    dollar = path.find('$', end);
  }
  return path;
}

std::string PathVariable(std::initializer_list<const char*> names, const std::string& fallback) {
  return ExpandVariables(ExpandUser(Variable(names, fallback)));
}

}  // namespace

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  const std::string home =
      PathVariable({"HF_HOME"}, Variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  options.cache = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub");
  options.endpoint = Variable({"HF_ENDPOINT"}, options.endpoint);
  while (options.endpoint.ends_with('/')) options.endpoint.pop_back();
  options.offline = IsOn("HF_HUB_OFFLINE") || IsOn("TRANSFORMERS_OFFLINE");
  if (!IsOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    const std::string saved =
        ReadFile(PathVariable({"HF_TOKEN_PATH"}, home + "/token"), 65536).value_or("");
    options.token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, saved);
    std::erase_if(options.token, [](char c) { return !absl::ascii_isgraph(c); });
  }
  if (int seconds = 0; absl::SimpleAtoi(Variable({"HF_HUB_DOWNLOAD_TIMEOUT"}), &seconds)) {
    options.timeout_seconds = std::clamp(seconds, 1, 3600);
  }
  return options;
}

void HubOptions::Tell(std::string_view line) const {
  if (callbacks.on_message) callbacks.on_message(line);
}

}  // namespace layertap::models
