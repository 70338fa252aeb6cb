#include "layertap/models/hub/options.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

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

std::string HomeFolder() {
  if (std::string home = Variable({"HOME"}); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  char text[4096];
  getpwuid_r(getuid(), &entry, text, sizeof text, &found);
  return found != nullptr ? found->pw_dir : ".";
}

std::string PathVariable(std::initializer_list<const char*> names, const std::string& fallback) {
  const std::string path = Variable(names, fallback);
  return path == "~" || path.starts_with("~/") ? HomeFolder() + path.substr(1) : path;
}

}  // namespace

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  const std::string home =
      PathVariable({"HF_HOME"}, PathVariable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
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

}  // namespace layertap::models
