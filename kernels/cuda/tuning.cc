#include "layertap/kernels/cuda/tuning.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"

namespace layertap::cuda {
namespace {

constexpr std::string_view kNoFolder = "off";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

absl::StatusOr<Switches> Switches::Parse(std::string_view list) {
  const std::map<std::string, bool Switches::*> members = {
      {"tune", &Switches::tune},
      {"fused-activations", &Switches::fused_activations},
      {"fused-attention", &Switches::fused_attention},
      {"folded-stem", &Switches::folded_stem},
      {"held-lines", &Switches::held_lines},
      {"wide-residuals", &Switches::wide_residuals},
  };
  Switches switches;
  for (std::string_view word : absl::StrSplit(list, absl::ByAnyChar(",; "), absl::SkipEmpty())) {
    const bool on = !absl::ConsumePrefix(&word, "-");
    if (on) absl::ConsumePrefix(&word, "+");
    const auto found = members.find(absl::AsciiStrToLower(word));
    if (found == members.end()) {
      std::vector<std::string> names;
      names.reserve(members.size());
      for (const auto& member : members) names.push_back(member.first);
      return InvalidArgument("there is no switch ", Quote(word), SuggestNames(word, names));
    }
    switches.*found->second = on;
  }
  return switches;
}

std::string Winners::DefaultFolder() {
  if (std::string own = Variable("LAYERTAP_CUDA_CACHE"); !own.empty()) return own;
  if (const std::string all = Variable("XDG_CACHE_HOME"); all.starts_with('/')) {
    return all + "/layertap/cuda";
  }
  const std::string home = Variable("HOME");
  return home.empty() ? std::string(kNoFolder) : home + "/.cache/layertap/cuda";
}

std::string Winners::PathOf(const std::string& key) const {
  return absl::StrCat(folder_, "/", HexDigest(key));
}

std::string Winners::Find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  return folder_ == kNoFolder ? "" : ReadFile(PathOf(key), 1024).value_or("");
}

absl::Status Winners::Keep(const std::string& key, const std::string& winner) {
  const std::scoped_lock lock(mutex_);
  known_[key] = winner;
  if (folder_ == kNoFolder) return absl::OkStatus();
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) return FailedPrecondition("cannot create ", Quote(folder_), ": ", error.message());
  return WriteFileAtomically(PathOf(key), winner);
}

}  // namespace layertap::cuda
